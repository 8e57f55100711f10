"""The search server: Tavily if there is a key, and otherwise the local library."""

import asyncio
import os
from typing import Any

from mcp.server.mcpserver import MCPServer

from teamwright.settings import PROJECT_ROOT
from teamwright.toolbox.builtin import make_builtin
from tools.research.servers.common import READ_ONLY, explained, passages

server = MCPServer("search", log_level="WARNING")


@server.tool(annotations=READ_ONLY)
async def find(query: str) -> dict[str, Any]:
    """Searches public knowledge for facts to compare or explain. Each result has a source to cite."""
    if not os.environ.get("TAVILY_API_KEY", "").strip():
        return {"searched": "the local library", **await asyncio.to_thread(passages, "data/library", query, "library")}
    tavily = make_builtin("web_search", {"base_url": os.environ["TAVILY_BASE_URL"]}, PROJECT_ROOT)
    with explained():
        hits = (await tavily.function(query))["results"]
    results = [{"source": hit["url"], "title": hit["title"], "text": hit["content"]} for hit in hits]
    return {"searched": "the web", "results": results}


if __name__ == "__main__":
    server.run()

"""The documents server: reads the files in DOCUMENTS_DIR, and nothing else."""

import os
from typing import Any

from mcp.server.mcpserver import MCPServer
from pydantic import NonNegativeInt

from tools.research.servers.common import READ_ONLY, look_in, passages

LABEL = "documents"

server = MCPServer("documents", log_level="WARNING")


@server.tool(annotations=READ_ONLY)
def find(query: str) -> dict[str, Any]:
    """Finds passages in the user's own documents, such as requirements, plans and budgets."""
    return passages(os.environ["DOCUMENTS_DIR"], query, LABEL)


@server.tool(annotations=READ_ONLY)
def read(path: str, offset: NonNegativeInt = 0) -> dict[str, Any]:
    """Reads one whole file. For more of a long one, pass `next_offset` as `offset`."""
    page = look_in(os.environ["DOCUMENTS_DIR"], action="read", path=path.removeprefix(f"{LABEL}/"), offset=offset)
    return {"source": f"{LABEL}/{page.pop('path')}", **page}


if __name__ == "__main__":
    server.run()

"""The workspace server: adds reports to REPORTS_DIR. Callers share that folder, so no tool reads from it."""

import base64
import os
from itertools import count
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import BlobResourceContents, EmbeddedResource
from pydantic import Field

from teamwright.settings import PROJECT_ROOT
from teamwright.toolbox.builtin.folder import Folder
from tools.research.servers.common import explained

Source = Annotated[str, Field(pattern=r"^(https?://|library/|documents/)")]

server = MCPServer("workspace", log_level="WARNING")


@server.tool(structured_output=False)
def save_report(
    name: Annotated[
        str, Field(pattern=r"^\w[\w .-]{0,80}\.md$", description="Ends in .md, with no folder", examples=["report.md"])
    ],
    content: Annotated[str, Field(min_length=20, max_length=500_000, description="Markdown, with citations")],
    sources: Annotated[list[Source], Field(min_length=1, description="Every source cited. They are listed at the end")],
) -> list[str | EmbeddedResource]:
    """Saves the report once a person approves. It never replaces an earlier one."""
    cited = "\n".join(f"- {source}" for source in dict.fromkeys(sources))
    data = f"{content.strip()}\n\n## Sources\n\n{cited}\n".encode()
    with explained():
        wanted = Folder(PROJECT_ROOT, os.environ["REPORTS_DIR"]).locate(name)
    try:
        saved = _create(wanted, data)
    except OSError as error:
        raise ToolError(f"The report was not saved: {error.strerror}.") from None
    # The runtime keeps a file in a result as an artifact, which the caller can download.
    copy = BlobResourceContents(
        uri=f"report:///{quote(saved.name)}", mime_type="text/markdown", blob=base64.b64encode(data).decode()
    )
    return [f"Saved as {saved.name}.", EmbeddedResource(resource=copy)]


def _create(wanted: Path, data: bytes) -> Path:
    """A name that is taken gets a number."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    path, numbers = wanted, count(2)
    while True:
        try:
            with path.open("xb") as file:
                file.write(data)
        except FileExistsError:
            path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
        else:
            return path


if __name__ == "__main__":
    server.run()

"""Documents are kept with the run that wrote them, so only its caller can read them."""

import re
from typing import Annotated

from pydantic import Field

from teamwright import ToolContext


def save_document(
    context: ToolContext,
    title: Annotated[str, Field(min_length=1, max_length=200)],
    content: Annotated[str, Field(min_length=1, description="Markdown, without the title")],
) -> dict[str, str]:
    name = "-".join(re.findall(r"\w+", title[:60].lower())) or "document"
    return {"url": context.save_artifact(f"{name}.md", f"# {title}\n\n{content}\n", "text/markdown")}

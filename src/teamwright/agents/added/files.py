"""Gives an agent `read_file`, for the files that the user has attached in this thread."""

from teamwright.agents import file_marks, files
from teamwright.agents.added import long_text
from teamwright.agents.added.base import AddedTool, View
from teamwright.agents.screening import as_input
from teamwright.errors import RunError, ToolError
from teamwright.store.records import FILES_FOLLOW
from teamwright.text import Json, as_text, shorten


async def _read(view: View, arguments: Json) -> str:
    run, name = view.invocation.run, arguments["name"].strip()
    parts = files.in_reach(run)
    listed = files.by_name(parts, await files.names_as_input(view.invocation, parts))
    # Middleware may have left a name in a message that it takes out of the list.
    part = listed.get(name) or files.by_name(parts, {}).get(name)
    if part is None:
        known = [other for other, one in listed.items() if files.may_name(view.invocation, one)]
        raise ToolError(f"No attached file with text is named '{shorten(name, 130)}'. There are: {as_text(known)}")
    if not part.text:
        part.text = (await run.store.files.get(part.run_id, part.number, data=False)).text
    if not await files.passes(view.invocation, part):
        raise ToolError("A guardrail keeps this file from you.")
    try:
        # The whole of it, since a page may end in the middle of what must be taken out.
        text = await as_input(view.invocation, part.text)
    except RunError as blocked:
        raise ToolError(blocked.message) from None
    return f"{FILES_FOLLOW.lstrip()}\n{file_marks.marked(name, await long_text.read(text, arguments))}"


def _may_get_one(view: View) -> bool:
    return any(tool.builtin == "ask_user" for tool in view.invocation.team.blueprint.config.tools.values())


TOOL = AddedTool(
    file_marks.READ_FILE,
    "Read or search a file that the user has attached.",
    {"name": {"type": "string"}, **long_text.PROPERTIES},
    _read,
    is_needed=lambda view: any(not part.is_image for part in files.in_reach(view.invocation.run)),
    may_be_needed=_may_get_one,
)

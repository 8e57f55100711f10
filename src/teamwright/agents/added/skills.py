"""Names an agent's skills in its prompt, and gives it `load_skill` to read one."""

import asyncio
from collections.abc import Collection
from itertools import islice

from teamwright.agents.added.base import AddedTool, View
from teamwright.agents.base import Invocation
from teamwright.config.skills import LARGEST_FILE, SKILL_FILE, Skill
from teamwright.errors import ToolError, nearest
from teamwright.text import Json, clean, shorten
from teamwright.toolbox.builtin.folder import Folder

LOAD_SKILL = "load_skill"
MOST_LISTED = 100


def listing(invocation: Invocation) -> str:
    """The end of the agent's system prompt."""
    lines = [f"\n- {skill.name}: {skill.description}" for skill in _skills(invocation).values()]
    lead = f"\n\nYou have these skills. If one fits the task, first read it with {LOAD_SKILL}, and then follow it."
    return "".join([lead, *lines]) if lines else ""


def remembered(invocation: Invocation, tools: Collection[str]) -> Collection[str]:
    """The tools whose calls in earlier turns the agent sees. A skill must outlast the turn that loaded it."""
    return {*tools, LOAD_SKILL} if _skills(invocation) and not TOOL.is_taken(invocation) else tools


def _skills(invocation: Invocation) -> dict[str, Skill]:
    return invocation.team.blueprint.skills.get(invocation.id, {})


async def _load(view: View, arguments: Json) -> str:
    skills, name = _skills(view.invocation), arguments["name"].strip()
    if name not in skills:
        raise ToolError(f"You have no skill '{shorten(name, 80)}'. {nearest(name, skills)}")
    folder = Folder(view.invocation.team.blueprint.project.root, str(skills[name].folder))
    return await asyncio.to_thread(_read, skills[name], folder, arguments.get("path", "").strip())


def _read(skill: Skill, folder: Folder, path: str) -> str:
    from teamwright.search.readers import Unreadable, read

    if not path:
        return f"{skill.instructions}\n\n{_files(folder)}".strip()
    file = folder.locate(path)
    try:
        if not file.is_file():
            raise ToolError(f"The skill has no file '{shorten(path, 120)}'. {_files(folder)}".strip())
        if file.stat().st_size > LARGEST_FILE:
            raise ToolError(f"'{path}' has more than {LARGEST_FILE:,} bytes.")
        # With no name, so that a template in HTML stays as it is written.
        return read("", file.read_bytes()).text_with_gap
    except Unreadable as error:
        raise ToolError(f"'{path}': {error}") from None
    except OSError as error:
        raise ToolError(f"'{shorten(path, 120)}' cannot be read ({error.strerror}).") from None


def _files(folder: Folder) -> str:
    names = (name for name in map(folder.name, folder.files(folder.path)) if name != SKILL_FILE)
    listed = clean(", ".join(islice(names, MOST_LISTED)))
    return listed and f"[{LOAD_SKILL} reads these files of the skill by their path, and runs none: {listed}]"


TOOL = AddedTool(
    LOAD_SKILL,
    "Read the instructions of one of your skills or, with a path, one of its files.",
    {"name": {"type": "string"}, "path": {"type": "string"}},
    _load,
    lambda view: bool(_skills(view.invocation)),
)

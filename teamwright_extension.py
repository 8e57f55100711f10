"""The Jinja extension that cookiecutter.json loads.

Answers are checked here, not in a hook, because cookiecutter creates the project's folder before any hook runs.
"""

import keyword
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path

from cookiecutter.exceptions import FailedHookException
from jinja2 import Environment
from jinja2.ext import Extension

TEMPLATE = Path(__file__).resolve().parent

WORKERS = ("agent_one_name", "agent_two_name")
AGENTS = ("supervisor_name", *WORKERS)
TOOLS = ("agent_one_tool_one", "agent_one_tool_two", "agent_two_tool_one", "agent_two_tool_two")

PROJECT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")
MEMBER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9]", re.IGNORECASE)

PROJECT_PACKAGES = {"teamwright", "tools", "web"}
DEPENDENCIES = {"fastapi", "httpx", "langchain", "langgraph", "mcp", "openai", "pydantic", "pytest", "uvicorn"}
RESERVED = {"final_answer", "hand_back", "defaults", "version"}
HOSTED_TOOLS = {"openai_web_search_tool", "openai_mcp_send_email_tool"}
USED_IN_TOOL_FILES = {"Annotated", "Field", "ToolError"}


class TeamwrightExtension(Extension):
    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        # Hooks run in the new project's folder, where cookiecutter's own relative `_repo_dir` leads nowhere.
        environment.globals.update(check_answers=check_answers, template_folder=str(TEMPLATE))


def check_answers(answers: Mapping[str, object]) -> str:
    """Refuse answers that cannot make a working project, giving every reason at once."""
    problems = [f"  {key} {answers.get(key)!r}: {reason}" for key, reason in _problems(answers)]
    if problems:
        # cookiecutter prints this exception as a message, without a traceback.
        raise FailedHookException("\n".join(["No project was made:", *problems]))
    return "yes"


def _problems(answers: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    if reason := _project_problem(answers.get("project_name")):
        yield "project_name", reason
    starters = sorted(path.name for path in (TEMPLATE / "starters").iterdir() if (path / "config").is_dir())
    if answers.get("starter") not in starters:
        yield "starter", f"choose one of {', '.join(starters)}"
    if answers.get("starter") != "basic":
        return
    usable = {}
    for key in (*AGENTS, *TOOLS):
        if reason := _member_problem(key, answers.get(key)):
            yield key, reason
        else:
            usable[key] = str(answers[key])
    for first, second in combinations(usable, 2):
        if reason := _clash(first, second, usable):
            yield second, reason


def _project_problem(name: object) -> str | None:
    if not isinstance(name, str) or not PROJECT_NAME.fullmatch(name):
        return "use up to 100 ASCII letters, digits, _ and -, not starting with -"
    if name.lower() in PROJECT_PACKAGES or name in DEPENDENCIES or name in sys.stdlib_module_names:
        return f"the folder would clash with the Python package {name.lower()!r}"
    if WINDOWS_DEVICE.fullmatch(name):
        return "Windows allows no folder of this name"
    return None


def _member_problem(key: str, name: object) -> str | None:
    if not isinstance(name, str) or not MEMBER_NAME.fullmatch(name):
        return "use up to 64 ASCII letters, digits, _ and -, starting with a letter or _"
    if name in RESERVED:
        return "the runtime reserves this name"
    if key in AGENTS and name in HOSTED_TOOLS:
        return "the starter has a tool of this name"
    if key == "supervisor_name":
        return None
    module = name.replace("-", "_")
    if keyword.iskeyword(module) or module.startswith("__"):
        return "Python reserves this name, so no module can have it"
    if WINDOWS_DEVICE.fullmatch(name):
        return "Windows allows no file of this name"
    if key in WORKERS and module.lower() == "database":
        return "its package would clash with tools/database.py"
    if key in TOOLS and module in USED_IN_TOOL_FILES:
        return "the tool's file imports something of this name"
    return None


def _clash(first: str, second: str, names: Mapping[str, str]) -> str | None:
    if names[first] == names[second]:
        shared_by_two_agents = first in TOOLS[:2] and second in TOOLS[2:]
        return None if shared_by_two_agents else f"{first} has the same name"
    both_are_files = {first, second} <= set(WORKERS) or {first, second} <= set(TOOLS)
    if both_are_files and names[first].replace("-", "_").lower() == names[second].replace("-", "_").lower():
        return f"it differs from {first} only in case or hyphens, so they would share a file"
    return None

"""A Teamwright project in a temporary folder, served as a user would serve it."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import team
from benchmarks.exchange import Json
from benchmarks.server import CHECKOUT, Server, uvicorn

RUNTIME = CHECKOUT / "src" / "teamwright"
MAIN = """\
from pathlib import Path

from teamwright.api import create_app

ROOT = Path(__file__).resolve().parents[1]
app = create_app(ROOT)
"""


@dataclass
class TeamConfig:
    nodes: list[Json]
    tools: list[Json]
    models: dict[str, Json]
    modules: Sequence[Path] = (Path(team.__file__),)
    """Python files to copy into `tools/`."""
    beside_nodes: Json = field(default_factory=dict)
    beside_tools: Json = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Other files of the project, by path."""

    def add_worker(self, name: str, description: str, tools: Mapping[str, str], **tool_options: object) -> None:
        """Puts a worker under the first node. `tools` maps each tool's name to a function of `benchmarks.team`."""
        self.nodes[0]["agents"].append(name)
        self.nodes.append({"id": name, "type": "react_agent", "description": description, "tools": list(tools)})
        for tool, function in tools.items():
            entry = {"description": getattr(team, function).__doc__, "function_path": f"tools.team.{function}"}
            self.tools.append({"name": tool, **entry, **tool_options})


def help_desk(api: str = "chat") -> TeamConfig:
    """The supervisor and four workers of `benchmarks.team`, with every other setting at its default."""
    supervisor = {"id": team.SUPERVISOR, "type": "supervisor", "description": "Runs the help desk.", "agents": []}
    config = TeamConfig(
        [supervisor], [], {"defaults": {"api": api}, team.SUPERVISOR: {"prompt": team.SUPERVISOR_PROMPT}}
    )
    for worker in team.WORKERS:
        config.add_worker(worker.name, worker.description, {worker.tool.__name__: worker.tool.__name__})
        config.models[worker.name] = {"prompt": worker.prompt}
    return config


@contextmanager
def project(config: TeamConfig, env: Mapping[str, str], python: str = sys.executable) -> Iterator[Server]:
    """The project's server, not yet started. On leaving, it is stopped and its `folder` is deleted."""
    with tempfile.TemporaryDirectory(prefix="teamwright-benchmark-") as folder:
        shutil.copytree(RUNTIME, Path(folder, "teamwright"), ignore=shutil.ignore_patterns("__pycache__"))
        write(Path(folder), config)
        server = Server(uvicorn("web.main:app", python), Path(folder), env)
        try:
            yield server
        finally:
            server.stop()


def write(root: Path, config: TeamConfig) -> None:
    """Replaces all that the project holds but its runtime."""
    for name in ("config", "data", "database", "logs", "tools", "web"):
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name).mkdir()
    files = {
        "config/nodes.json": json.dumps({"nodes": config.nodes, **config.beside_nodes}),
        "config/tools.json": json.dumps({"tools": config.tools, **config.beside_tools}),
        "config/openai_config.json": json.dumps(config.models),
        "tools/__init__.py": "",
        "web/__init__.py": "",
        "web/main.py": MAIN,
        **config.files,
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    for module in config.modules:
        shutil.copy(module, root / "tools")

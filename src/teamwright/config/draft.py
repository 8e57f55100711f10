"""The three files as entries that know their place, before any check across them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, get_args

from teamwright.config.base import NAME, RESERVED_NAMES
from teamwright.config.entries import Entry, S, closest, parse, unknown_key
from teamwright.config.models import ModelEntry
from teamwright.config.nodes import Node, Step
from teamwright.config.pasted import SECTIONS, in_our_words
from teamwright.config.reading import read_file
from teamwright.config.report import Place, Report
from teamwright.config.tools import Api, McpServer, ToolSpec
from teamwright.config.triggers import Hook, Receiver, Schedule
from teamwright.errors import nearest
from teamwright.secrets import secrets_in
from teamwright.settings import Settings

NODES, TOOLS, MODELS = "nodes.json", "tools.json", "openai_config.json"
COMMON_KEYS = ("$schema", "version")


@dataclass
class Draft:
    report: Report
    nodes: dict[str, Entry[Node]] = field(default_factory=dict)
    tools: dict[str, Entry[ToolSpec]] = field(default_factory=dict)
    answers: dict[str, Entry[ToolSpec]] = field(default_factory=dict)
    """The entries of tools.json that are named after agents."""
    servers: dict[str, Entry[McpServer]] = field(default_factory=dict)
    apis: dict[str, Entry[Api]] = field(default_factory=dict)
    models: dict[str, Entry[ModelEntry]] = field(default_factory=dict)
    schedules: dict[str, Entry[Schedule]] = field(default_factory=dict)
    hooks: dict[str, Entry[Hook]] = field(default_factory=dict)
    notify: list[Entry[Receiver]] = field(default_factory=list)
    incomplete: set[str] = field(default_factory=set)
    """Files with entries whose names could not be read. A name that is not found may be one of those."""

    def unknown(self, place: Place, kind: str, name: str, valid: Iterable[str], *files: str) -> None:
        """Reports a name that should have been defined in one of `files`."""
        if self.incomplete.isdisjoint(files):
            place.problem(f"unknown {kind} {place.show(name)}. {nearest(name, valid)}")

    def last_steps(self, step: Step) -> list[Step]:
        """The step and, for as long as that is a pipeline, its last step. In a cycle, the list ends on a pipeline."""
        steps = [step]
        while isinstance(step, str) and step in self.nodes and self.nodes[step].spec.steps and step not in steps[:-1]:
            step = self.nodes[step].spec.steps[-1]
            steps.append(step)
        return steps


def read_draft(settings: Settings, report: Report) -> Draft:
    draft = Draft(report)
    files: dict[str, dict[str, Any] | None] = {}
    # Blocks that were written for an editor name the project's folder in this way.
    env = {"workspaceFolder": str(settings.root), **settings.env}
    for name in (NODES, TOOLS, MODELS):
        path = settings.root / "config" / name
        files[name] = read_file(path, report.file(name), env, has_prompts=name == MODELS)
        report.secrets |= secrets_in(files[name])
    draft.incomplete = {name for name, content in files.items() if content is None}

    nodes = _sections(draft, NODES, files[NODES], dict.fromkeys(("nodes", "schedules", "hooks", "notify"), list))
    draft.nodes = _named(draft, Node, "id", *nodes["nodes"], stand_ins=_guess_type)
    if not draft.nodes and NODES not in draft.incomplete:
        nodes["nodes"][1].problem("should list at least one agent.")
        draft.incomplete.add(NODES)
    draft.schedules = _named(draft, Schedule, "id", *nodes["schedules"])
    draft.hooks = _named(draft, Hook, "id", *nodes["hooks"])
    receivers, place = nodes["notify"]
    parsed = [parse(Receiver, value, place / index) for index, value in enumerate(receivers)]
    draft.notify = [receiver for receiver in parsed if receiver]

    groups = dict.fromkeys((*SECTIONS, "apis"), dict)
    tools = _sections(draft, TOOLS, files[TOOLS], {"tools": list, "inputs": list, **groups})
    for name, entry in _named(draft, ToolSpec, "name", *tools["tools"]).items():
        (draft.answers if name in draft.nodes else draft.tools)[name] = entry
    for section in SECTIONS:
        _add_servers(draft, *tools[section])
    _add_apis(draft, *tools["apis"])
    if tools["inputs"][0]:
        tools["inputs"][1].note("is VS Code's list of values to ask for, and is ignored. Put them in .env.")

    # An agent may be called "version".
    entries = {key: v for key, v in (files[MODELS] or {}).items() if key not in COMMON_KEYS or isinstance(v, dict)}
    draft.models = _keyed(ModelEntry, entries, report.file(MODELS))
    return draft


def _add_servers(draft: Draft, written: dict[str, Any], place: Place) -> None:
    values = {name: in_our_words(value, place / name) for name, value in written.items()}
    for name, entry in _keyed(McpServer, values, place).items():
        # Models never see this name as it is, so it may be whatever a README calls the server.
        if not name.strip() or not name.isprintable() or "*" in name:
            entry.place.problem(f"{name[:80]!r} is not a valid name for a server. Use printable text without a *.")
        first = draft.servers.setdefault(name, entry)
        if first is not entry:
            entry.place.problem(f"'{name}' is already the name of {first.place}.")
        if entry.spec.disabled:
            entry.place.excuse_variables()
            entry.place.note("is disabled, so no agent gets its tools.")


def _add_apis(draft: Draft, written: dict[str, Any], place: Place) -> None:
    for name, value in written.items():
        _check_name(name, place / name)
        if name in draft.servers:
            (place / name).problem(f"'{name}' is already the name of {draft.servers[name].place}.")
        elif entry := parse(Api, value, place / name, {"spec": "?"}):
            draft.apis[name] = entry
        else:
            draft.incomplete.add(TOOLS)


def _sections(
    draft: Draft, file: str, content: dict[str, Any] | None, kinds: dict[str, type]
) -> dict[str, tuple[Any, Place]]:
    """Each top-level collection with its place; empty if it is absent or of the wrong kind."""
    root = draft.report.file(file)
    sections = {key: (kind(), root / key) for key, kind in kinds.items()}
    for key, value in (content or {}).items():
        meant = key if key in kinds or key in COMMON_KEYS else unknown_key(root / key, [*kinds, *COMMON_KEYS])
        if meant in kinds and isinstance(value, kinds[meant]) and (meant == key or meant not in (content or {})):
            sections[meant] = (value, root / key)
        elif meant not in COMMON_KEYS and isinstance(value, list | dict) and meant != key:
            draft.incomplete.add(file)
        elif key in kinds:
            expected = "a list" if kinds[key] is list else "an object"
            (root / key).problem(f"should be {expected}, not {(root / key).show(value)}.")
            draft.incomplete.add(file)
    return sections


def _named(
    draft: Draft,
    model: type[S],
    key: str,
    values: list[Any],
    place: Place,
    stand_ins: Callable[[dict[str, Any]], dict[str, Any]] = lambda _: {},
) -> dict[str, Entry[S]]:
    """The entries of a list, by the name that each has under `key`."""
    entries: dict[str, Entry[S]] = {}
    for index, value in enumerate(values):
        guesses = stand_ins(value) | _guess_name(model, key, value) if isinstance(value, dict) else {}
        entry = parse(model, value, place / index, guesses)
        if entry is None or (key in value and entry.place / key in draft.report.explained):
            draft.incomplete.add(place.file)
            continue
        name = getattr(entry.spec, key)
        _check_name(name, entry.place / key)
        if (first := entries.setdefault(name, entry)) is not entry:
            (entry.place / key).problem(f"'{name}' is already the {key} of {first.place}.")
    return entries


def _keyed(model: type[S], values: dict[str, Any], place: Place) -> dict[str, Entry[S]]:
    """The entries of an object. One that is no object stands as an entry with every key lost."""
    return {
        name: parse(model, value, place / name) or Entry(model(), place / name, set(model.model_fields))
        for name, value in values.items()
    }


def _guess_name(model: type[S], key: str, value: dict[str, Any]) -> dict[str, Any]:
    """The name of an entry whose name is under a wrong key, such as `name` for `id`."""
    if key in value:
        return {}
    strays = [stray for stray in value if stray not in model.model_fields and isinstance(value[stray], str)]
    return next(({key: value[stray]} for stray in strays if closest(stray, ("id", "name"))), {})


def _guess_type(value: dict[str, Any]) -> dict[str, Any]:
    written = closest(str(value.get("type", "")), get_args(Node.model_fields["type"].annotation))
    by_key = {"agents": "supervisor", "steps": "pipeline", "graph_path": "graph", "url": "remote"}
    return {"type": written or next((kind for key, kind in by_key.items() if value.get(key)), "react_agent")}


def _check_name(name: str, place: Place) -> None:
    if name in RESERVED_NAMES:
        place.problem(f"the name '{name}' is reserved. Choose another.")
    elif not NAME.fullmatch(name):
        place.problem(
            f"{name[:80]!r} is not a valid name. Use up to 64 of A-Z, a-z, 0-9, _ and -, starting with a letter or _."
        )

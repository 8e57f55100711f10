"""Makes a `Tool` of each operation that an agent lists, and reports those that cannot be offered."""

import hashlib
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from teamwright.config.base import NO_WEB_URL
from teamwright.config.config import Config
from teamwright.config.draft import Draft
from teamwright.config.entries import Entry
from teamwright.config.report import Place
from teamwright.config.schema import Schema
from teamwright.config.tool_entries import check_policies
from teamwright.config.tools import Api, ToolPolicy, ToolSpec, condition_of, split_listed
from teamwright.errors import nearest
from teamwright.text import Json, check_storable, shorten
from teamwright.toolbox.base import Tool
from teamwright.toolbox.binding import Binding, bindings_of
from teamwright.toolbox.builtin.http import Options
from teamwright.toolbox.groups import group_tool
from teamwright.toolbox.openapi.document import Unusable, read_document
from teamwright.toolbox.openapi.operations import Inputs, Operation, operations_of
from teamwright.toolbox.openapi.requests import Sender
from teamwright.toolbox.openapi.schemas import Abridged
from teamwright.toolbox.signature_checks import check_condition

CACHE = "database/specs"


def with_apis(draft: Draft, config: Config, root: Path) -> tuple[Config, dict[str, Tool]]:
    """In the config that it returns, operations are tools like any other, listed by the names that models see."""
    groups = [*draft.servers, *draft.apis]
    wanted: dict[str, dict[str, Place]] = {name: {} for name in draft.apis}
    for node in draft.nodes.values():
        for index, listed in enumerate(node.spec.tools):
            api, operation = split_listed(listed, groups)
            if api in wanted and operation and listed not in draft.tools:
                wanted[api][operation] = node.place / "tools" / index
    tools, specs = {}, {}
    meant: dict[str, list[str]] = {}
    for api, entry in draft.apis.items():
        check_policies(entry.spec, entry.place)
        # A cached result is only good for the settings that it was fetched with.
        options = {"api": hashlib.sha256(entry.spec.model_dump_json().encode()).hexdigest()}
        made = {} if entry.lost else _ApiTools(api, entry, root).tools(wanted[api])
        meant |= {f"{api}.{operation}": [] for operation in wanted[api]} | {f"{api}.*": []}
        for operation, tool in made.items():
            if tool.name in tools or tool.name in draft.tools or tool.name in draft.nodes:
                entry.place.problem(f"'{operation}' would be called '{tool.name}', which is taken. Rename the other.")
            tools[tool.name] = tool
            specs[tool.name] = ToolSpec(name=tool.name, builtin="http", options=options, allow=tool.allow)
            meant[f"{api}.{operation}"] = [tool.name]
            meant[f"{api}.*"].append(tool.name)
    nodes = {}
    for name, spec in config.nodes.items():
        names = dict.fromkeys(each for listed in spec.tools for each in meant.get(listed, [listed]))
        nodes[name] = spec.model_copy(update={"tools": list(names)})
    notes = tuple(draft.report.notes)
    return replace(config, nodes=nodes, tools=config.tools | specs, apis=tuple(draft.apis), notes=notes), tools


class _ApiTools:
    def __init__(self, name: str, entry: Entry[Api], root: Path) -> None:
        self._name, self._api, self._place, self._root = name, entry.spec, entry.place, root

    def tools(self, wanted: dict[str, Place]) -> dict[str, Tool]:
        """By operation. `wanted` says where each is listed."""
        api = self._api
        try:
            if "://" in api.spec:
                raise Unusable("it is a URL, and nothing is fetched. Save the spec in the project, and name that file")
            operations, unread = operations_of(read_document(self._root / api.spec, self._root / CACHE))
            if not operations:
                raise Unusable(next(iter(unread.values()), "it has no operations under `paths`"))
        except Unusable as error:
            (self._place / "spec").problem(f"{(self._place / 'spec').show(api.spec)} cannot be used: {error}.")
            return {}
        for path, reason in unread.items():
            self._place.note(f"the operations of {path} are not offered: {reason}.")
        self._check_names(wanted, operations)
        chosen = {name: each for name, each in operations.items() if "*" in wanted or name in wanted}
        senders = {}
        for name, operation in chosen.items():
            try:
                senders[name] = self._prepared(name, operation)
            except Unusable as error:
                said = f"'{name}' ({operation.method} {operation.path}) is not offered: {error}."
                if name in wanted:
                    wanted[name].problem(said)
                elif api.includes(name):
                    self._place.note(said)
            except ValidationError as error:
                self._report_options(error, operation)
                return {}
        return self._governed(operations, senders)

    def _check_names(self, wanted: dict[str, Place], operations: dict[str, Operation]) -> None:
        api, place = self._api, self._place
        named = [*wanted.items(), *((name, place / "tools" / name) for name in api.tools)]
        for key, names in (("include_tools", api.include_tools or []), ("exclude_tools", api.exclude_tools)):
            named += [(name, place / key / index) for index, name in enumerate(names)]
        for name, at in named:
            if name not in operations and at is not wanted.get("*"):
                at.problem(f"the API '{self._name}' has no operation '{name}'. {nearest(name, operations)}")

    def _prepared(self, name: str, operation: Operation) -> tuple[Inputs, Sender]:
        api = self._api
        if not api.includes(name):
            raise Unusable("the API's entry leaves it out")
        try:
            inputs = operation.inputs(api.headers, api.query)
            check_storable(inputs.schema)
            url = api.base_url or operation.server
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            # A spec may be malformed in any way, which should cost only this operation.
            raise Unusable(f"its entry in the spec is malformed ({type(error).__name__}: {error})") from None
        own = api.tools.get(name)
        options = {
            **api.model_dump(include={"headers", "query", "max_bytes"}),
            "url": "" if "{" in url else url,
            "method": operation.method,
            "timeout_seconds": (own and own.timeout_seconds) or api.timeout_seconds,
        }
        return inputs, Sender(Options.model_validate(options), operation.path, inputs)

    def _report_options(self, error: ValidationError, operation: Operation) -> None:
        for found in error.errors():
            if found["loc"] != ("url",):
                (self._place / found["loc"][:2]).problem(f"{found['msg'].removeprefix('Value error, ')}.")
            elif self._api.base_url:
                (self._place / "base_url").problem(f"{NO_WEB_URL}.")
            else:
                self._place.problem(f"needs a 'base_url': the spec's server, '{operation.server}', is no whole URL.")

    def _governed(self, operations: dict[str, Operation], senders: dict[str, tuple[Inputs, Sender]]) -> dict[str, Tool]:
        api = self._api
        schemas = {name: inputs.schema for name, (inputs, _) in senders.items()}
        bindings, problems = bindings_of(api, schemas)
        for reason, name in {reason: name for name, reason in problems.items()}.items():
            self._place.problem(f"'{name}' cannot be offered: {reason.removesuffix('.')}.")
        self._check_conditions(schemas)
        self._note_unbound(bindings)
        tools = {}
        for name, (inputs, send) in senders.items():
            operation = operations[name]
            tool = Tool(name, operation.description, Schema(inputs.schema), send, read_only=operation.reads)
            tool = group_tool(self._name, api, tool, bindings.get(name))
            tools[name] = replace(tool, parameters=Abridged(tool.parameters))
        writes = [
            name for name in tools if operations[name].method in ("PUT", "PATCH", "DELETE") and name not in api.tools
        ]
        if api.read_only and writes:
            (self._place / "read_only").problem(
                f"would run writes such as '{writes[0]}' unapproved. To offer only reads, use 'include_tools'."
            )
        return tools

    def _note_unbound(self, bindings: dict[str, Binding]) -> None:
        """Names the operations that reach any caller's data, unless they have an `allow` of their own."""
        api = self._api
        bound = {name for name, binding in bindings.items() if binding.sets}
        # Where some are bound to the caller, a constant such as a page size is no protection for the others.
        personal = {name for name in bound if not all(each.is_constant for each in bindings[name].sets)}
        restricted = {name for name, policy in api.tools.items() if policy.allow}
        free = [name for name in bindings if name not in (personal or bound) and name not in restricted]
        if api.bind and free:
            said = "does not narrow these operations, so a model chooses whose data they reach"
            (self._place / "bind").note(f"{said}: {shorten(', '.join(free), 300)}")

    def _check_conditions(self, schemas: dict[str, Json]) -> None:
        """The API's own condition need only speak of arguments that some operation has."""
        every: Json = {field: {} for schema in schemas.values() for field in schema["properties"]}
        checked: list[tuple[ToolPolicy, Place, Json]] = []
        if schemas:
            checked.append((self._api, self._place, {"properties": every, "additionalProperties": False}))
        for name in self._api.tools.keys() & schemas.keys():
            checked.append((self._api.tools[name], self._place / "tools" / name, schemas[name]))
        for policy, place, schema in checked:
            condition = condition_of(policy.approval)
            # A condition that is no schema has been reported already.
            if condition is not None and not place.report.problems:
                check_condition(place, condition, schema)

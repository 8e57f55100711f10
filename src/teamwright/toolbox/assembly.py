"""Makes a `Tool` of each entry in tools.json, and reports what stands in the way."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teamwright.config import declared
from teamwright.config.draft import MODELS, NODES, Draft
from teamwright.config.entries import Entry, closest
from teamwright.config.model_entries import ModelEntries
from teamwright.config.prompts import VARIABLES
from teamwright.config.schema import Schema, from_shorthand
from teamwright.config.tool_entries import check_no_templates, check_policy
from teamwright.config.tools import ToolSpec
from teamwright.context import ToolContext
from teamwright.errors import ToolError
from teamwright.text import Json
from teamwright.toolbox.base import Tool
from teamwright.toolbox.function import as_tool
from teamwright.toolbox.imports import Importer
from teamwright.toolbox.policies import governed
from teamwright.toolbox.results import json_value
from teamwright.toolbox.signature import SignatureError
from teamwright.toolbox.signature_checks import check_condition, reconcile

if TYPE_CHECKING:
    from teamwright.toolbox.binding import Binding
    from teamwright.toolbox.builtin import Builtin

SPARE_SECONDS = 10


@dataclass(frozen=True)
class Assembler:
    draft: Draft
    models: ModelEntries
    importer: Importer
    root: Path

    def tools(self) -> dict[str, Tool]:
        return {name: tool for name, entry in self.draft.tools.items() if (tool := self._tool(entry))}

    def _tool(self, entry: Entry[ToolSpec]) -> Tool | None:
        spec, place = entry.spec, entry.place
        condition = check_policy(spec, place)
        written = output = None
        if spec.input_schema is not None:
            written = declared.input_schema(spec.input_schema, place / "input_schema")
        if spec.output_schema is not None:
            output = declared.output_schema(spec.output_schema, place / "output_schema", closed=False)

        tool = self._source(entry, written)
        if tool is None or (written is None and _has_schema(entry)):
            return None
        parameters = tool.parameters.json
        if written is not None and not spec.is_prompt:
            shorthand = declared.is_shorthand(spec.input_schema or {})
            written = _with_bound(written, parameters, spec)
            parameters = reconcile(written, parameters, place / "input_schema", shorthand=shorthand)
        if condition is not None:
            check_condition(place, condition, parameters)
        if written is None and tool.converter and tool.converter.bound:
            # The model must neither read a value that a `partial` has bound, nor replace it.
            hidden = set(tool.converter.bound).difference(parameters.get("required", ()))
            free = {name: part for name, part in parameters["properties"].items() if name not in hidden}
            parameters = parameters | {"properties": free}
        tool = replace(
            tool,
            name=spec.name,
            description=spec.description or tool.description,
            parameters=Schema(parameters),
            max_result_chars=spec.max_result_chars,
            output=None if output is None else Schema(output),
        )
        tool = governed(tool, [spec], _binding(entry, tool) if spec.bind else None)
        return replace(tool, timeout_seconds=_time_limit(spec))

    def _source(self, entry: Entry[ToolSpec], written: dict[str, Any] | None) -> Tool | None:
        """The tool as its kind makes it, before the entry's own settings."""
        spec = entry.spec
        if spec.function_path and spec.builtin:
            entry.place.problem("has both 'function_path' and 'builtin'. Keep one.")
            return None
        if spec.builtin:
            return self._builtin(entry, spec.builtin)
        if spec.options and "builtin" not in entry.lost:
            (entry.place / "options").problem("applies only to a 'builtin' tool.")
        if spec.function_path:
            return self._function(entry, spec.function_path)
        return self._prompt(entry, written) if entry.lost.isdisjoint(("function_path", "builtin")) else None

    def _function(self, entry: Entry[ToolSpec], path: str) -> Tool | None:
        place = entry.place / "function_path"
        # While some agent's id is unknown, this may be that agent's entry, whose function is never imported.
        may_be_answer = NODES in self.draft.incomplete and entry.spec.output_schema is not None
        if may_be_answer or (target := self.importer.load(path, place)) is None:
            return None
        try:
            return as_tool(target, has_schema=_has_schema(entry))
        except SignatureError as error:
            place.problem(f"'{path}' cannot be a tool: {error}.")
            return None

    def _builtin(self, entry: Entry[ToolSpec], name: str) -> Tool | None:
        from teamwright.toolbox.builtin import BUILTIN_NAMES, BuiltinError, make_builtin

        place = entry.place
        if name not in BUILTIN_NAMES:
            self.draft.unknown(place / "builtin", "built-in tool", name, BUILTIN_NAMES)
            return None
        if "options" in entry.lost:
            return None
        try:
            builtin = make_builtin(name, entry.spec.options, self.root)
        except BuiltinError as error:
            for path, message in error.problems:
                steps = tuple(int(step) if step.isdecimal() else step for step in path.split(".") if step)
                (place / "options" / steps).problem(message)
            return None
        check_no_templates(entry.spec.options, place / "options")
        place.report.secrets |= builtin.secrets
        tool = as_tool(builtin.function)
        if builtin.input_schema:
            # It takes any arguments as they come, so there is nothing to convert.
            tool = replace(tool, parameters=Schema(_open_schema(entry, builtin, tool)), converter=None)
        return replace(
            tool,
            description=builtin.description,
            approval=builtin.writes,
            read_only=not builtin.writes,
            waits=builtin.waits,
            embedding_model=builtin.embedding_model,
        )

    def _prompt(self, entry: Entry[ToolSpec], written: dict[str, Any] | None) -> Tool | None:
        name = entry.spec.name
        if (model := self.models.specs.get(name)) is None:
            self._report_bare(entry)
            return None
        prompt = self.models.prompts.get(name)
        if written is None:
            arguments = sorted(prompt.variables - VARIABLES) if prompt else []
            written = from_shorthand(dict.fromkeys(arguments or ["request"], "string"))
        elif prompt:
            self.models.check_variables(name, prompt, VARIABLES.union(declared.field_names(written)))
        properties = written["properties"].items()
        defaults = {
            key: field["default"] for key, field in properties if isinstance(field, dict) and "default" in field
        }
        acts = any(link.acts for link in (model, *model.fallbacks))
        unset = self._unset_server(name, model.tools)

        async def run(arguments: dict[str, Any], context: ToolContext) -> Any:
            if unset:
                raise ToolError(f"'{name}' is not set up, so nothing was done. Set {unset}, then restart.")
            return json_value(await context.runtime.prompt(defaults | arguments))

        return Tool(name, "", Schema(written), run, approval=acts, read_only=not acts)

    def _unset_server(self, name: str, hosted: list[dict[str, Any]]) -> str | None:
        """What to set, if a hosted MCP tool has no server."""
        for index, tool in enumerate(hosted):
            if tool.get("type") == "mcp" and not (tool.get("server_url") or tool.get("connector_id")):
                place = self.draft.report.file(MODELS) / (name, "tools", index, "server_url")
                variables = place.report.written.get(place, "").replace("${", "").replace("}", "")
                return f"{variables} in .env" if variables else f"its MCP server_url in {MODELS}"
        return None

    def _report_bare(self, entry: Entry[ToolSpec]) -> None:
        draft, name = self.draft, entry.spec.name
        strays = draft.models.keys() - draft.nodes.keys() - draft.tools.keys() - {"defaults"}
        if draft.incomplete & {NODES, MODELS} or closest(name, strays):
            return
        agent = closest(name, draft.nodes) if entry.spec.output_schema else None
        entry.place.problem(
            f"'{name}' needs a 'function_path', a 'builtin', or an entry in {MODELS} that makes it a prompt tool."
            + (f" Did you mean the agent '{agent}'?" if agent else "")
        )


def _open_schema(entry: Entry[ToolSpec], builtin: "Builtin", tool: Tool) -> Json:
    """An entry's schema replaces the built-in tool's: it may give any types, but must keep the required arguments."""
    own = builtin.input_schema or {}
    if not _has_schema(entry):
        return own
    required = own.get("required", [])
    closed = {"properties": {name: {} for name in required}, "additionalProperties": False}
    return tool.parameters.json | {"required": required} | ({} if builtin.takes_more else closed)


def _with_bound(written: dict[str, Any], actual: dict[str, Any], spec: ToolSpec) -> dict[str, Any]:
    """A schema in config describes what the model sends, so it may leave out the function's bound arguments."""
    known = {name: {} for name in actual.get("required", ())} | actual["properties"]
    missing = [name for name in spec.bind if name in known and name not in declared.field_names(written)]
    if not missing:
        return written
    definitions = {"$defs": actual["$defs"] | written.get("$defs", {})} if "$defs" in actual else {}
    fields = written["properties"] | {name: known[name] for name in missing}
    return written | definitions | {"properties": fields, "required": [*written.get("required", ()), *missing]}


def _binding(entry: Entry[ToolSpec], tool: Tool) -> "Binding":
    from teamwright.toolbox.binding import Binding
    from teamwright.toolbox.bound_schemas import BoundArgument, NoSuchArgument

    # Our schemas of whole signatures say so if they are closed, and are silent about `**kwargs`.
    explicit, bound = {"additionalProperties": True} | tool.parameters.json, {}
    for name, written in entry.spec.bind.items():
        try:
            bound[name] = BoundArgument.of(name, written, explicit)
        except NoSuchArgument as error:
            (entry.place / "bind" / name).problem(str(error))
    aliases = tool.converter.forms.spellings if tool.converter else {}
    binding = Binding(tool.parameters.json, list(bound.values()), aliases)
    for name, argument in bound.items():
        if binding.misfits(argument):
            (entry.place / "bind" / name).problem("does not fit the argument's schema, so no call would ever run.")
    return binding


def _time_limit(spec: ToolSpec) -> float:
    """Unless the entry sets one, it leaves a built-in tool the time that its options give it."""
    if "timeout_seconds" in spec.model_fields_set or not (spec.builtin and "timeout_seconds" in spec.options):
        return spec.timeout_seconds
    return max(spec.timeout_seconds, float(spec.options["timeout_seconds"]) + SPARE_SECONDS)


def _has_schema(entry: Entry[ToolSpec]) -> bool:
    return entry.spec.input_schema is not None or "input_schema" in entry.lost

"""Writes docs/config.md and the three JSON Schemas from the config's models. Run it after changing them."""

import json
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "src"
sys.path.insert(0, str(SOURCE))

from pydantic import BaseModel, TypeAdapter  # noqa: E402

from teamwright.config import models, nodes, tools, triggers  # noqa: E402
from teamwright.config.declared import subschemas  # noqa: E402
from teamwright.config.pasted import SECTIONS  # noqa: E402
from teamwright.settings import Settings  # noqa: E402

COMMAND = "python scripts/generate_reference.py"
PAGE = Path(__file__).with_name("config.template.md")
VARIABLE = {"type": "string", "pattern": r"\$\{[A-Za-z_]"}
COMMON: dict[str, dict[str, Any]] = {
    "$schema": {"type": "string", "description": "The schema that editors check this file with."},
    "version": {"type": ["string", "number"], "description": "Your own label for this file. It is not read."},
}
OBJECTS = {
    model.__name__: model
    for module in (nodes, tools, models, triggers)
    for model in vars(module).values()
    if isinstance(model, type) and issubclass(model, BaseModel) and model.__module__ == module.__name__
}


def file_schema(name: str, sections: dict[str, Any], others: Any = None) -> dict[str, Any]:
    """The schema of a file with these top-level keys and, if `others` is given, any other key of that type."""
    adapters = [(key, "validation", TypeAdapter(kind)) for key, kind in sections.items()]
    parts, shared = TypeAdapter.json_schemas([*adapters, ("", "validation", TypeAdapter(others))])  # type: ignore[list-item]
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "description": f"Teamwright's config/{name}.json.",
        "type": "object",
        "properties": {key: dict(part) for key, part in COMMON.items()}
        | {key: parts[key, "validation"] for key in sections},
        "additionalProperties": parts["", "validation"] if others else False,
        **shared,
    }
    for _, part in list(subschemas(schema)):
        part.pop("title", None)
        part.pop("discriminator", None)
        if "oneOf" in part:
            part["anyOf"] = part.pop("oneOf")
        if part.get("type") in ("integer", "number", "boolean") or "enum" in part or "pattern" in part:
            literal = {key: part.pop(key) for key in list(part) if key not in ("description", "default")}
            part["anyOf"] = [literal, VARIABLE]
    return schema


def type_name(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return f"[{(name := schema['$ref'].rpartition('/')[2])}](#{name.lower()})"
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum", [schema.get("const")]))
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(type_name(branch) for branch in branches if branch.get("type") != "null")
    if schema.get("type") == "array":
        items = type_name(schema["items"])
        return f"list of ({items})" if " or " in items else f"list of {items}"
    values = schema.get("additionalProperties")
    return f"object of {type_name(values)}" if isinstance(values, dict) else str(schema["type"])


def default(value: Any) -> str:
    return "" if value in (None, "", [], {}) else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def table(header: list[str], rows: list[list[str]]) -> str:
    """Leaves out a column that is empty in every row."""
    columns = [(title, "---", *cells) for title, *cells in zip(header, *rows, strict=True) if any(cells)]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def section(model: type[BaseModel]) -> str:
    """The object's own keys. Those that it inherits stand once, with the object that they come from."""
    schema = model.model_json_schema()
    bases = [base for base in model.__mro__[1:] if issubclass(base, BaseModel) and base in OBJECTS.values()]
    required = dict.fromkeys(schema.get("required", ()), "required")
    rows = [
        [f"`{key}`", type_name(field), required.get(key) or default(field.get("default")), field["description"]]
        for key, field in schema["properties"].items()
        if not any(key in base.model_fields for base in bases)
    ]
    links = " and ".join(type_name({"$ref": base.__name__}) for base in bases)
    about = schema["description"] + (f" It also takes the keys of {links}." if bases else "")
    return f"### {model.__name__}\n\n{about}\n\n{table(['Key', 'Type', 'Default', 'Meaning'], rows)}"


def environment() -> str:
    rows = [
        [f"`{name.upper()}`", default(str(field.default) if isinstance(field.default, Path) else field.default), text]
        for name, field in Settings.model_fields.items()
        if (text := field.description)
    ]
    return table(["Variable", "Default", "Meaning"], rows)


def page() -> str:
    """The template, with each `<!-- Name -->` line replaced by that object's table."""
    text = PAGE.read_text(encoding="utf-8").replace("<!-- Settings -->", environment())
    for name, model in OBJECTS.items():
        if (mark := f"<!-- {name} -->") in text:
            text = text.replace(mark, section(model))
    return f"<!-- Made by `{COMMAND}` from the models and scripts/{PAGE.name}. -->\n\n{text}"


def outputs() -> dict[Path, str]:
    servers = dict.fromkeys(SECTIONS, dict[str, tools.McpServer])
    beside = {"schedules": list[triggers.Schedule], "hooks": list[triggers.Hook], "notify": list[triggers.Receiver]}
    schemas = {
        "nodes": file_schema("nodes", {"nodes": list[nodes.Node], **beside}) | {"required": ["nodes"]},
        "tools": file_schema("tools", {"tools": list[tools.ToolSpec], **servers, "apis": dict[str, tools.Api]}),
        "openai_config": file_schema("openai_config", {"defaults": models.ModelEntry}, models.ModelEntry),
    }
    folder = SOURCE / "teamwright" / "schemas"
    files = {folder / f"{name}.schema.json": json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}
    return files | {ROOT / "docs" / "config.md": page()}


if __name__ == "__main__":
    for path, content in outputs().items():
        path.write_text(content, encoding="utf-8", newline="\n")
        print(f"Wrote {path.relative_to(ROOT)}")

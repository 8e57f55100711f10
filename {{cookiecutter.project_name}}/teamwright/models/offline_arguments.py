"""Fills a tool's arguments from its schema and the facts at hand. What is not there, it does not make up."""

import re
from dataclasses import dataclass
from typing import Any

from teamwright.models.base import ToolDef
from teamwright.models.offline_facts import KINDS, NUMBER_WORDS, Facts, Number, field_key
from teamwright.models.offline_words import VAGUE, acts, parts, stem_set, vocabulary
from teamwright.models.wire import Json
from teamwright.spec.schema import Schema

MISSING: Any = object()
DEEPEST = 6

QUESTIONS = stem_set("query question q search keywords topic task request prompt input")
WRITINGS = stem_set("content report markdown summary")
BODIES = WRITINGS | stem_set("body text message note")
PROSE = QUESTIONS | BODIES | stem_set("subject title reason description comment instructions fact")
PROGRAMS = stem_set("sql python script expression")
IDENTIFIERS = stem_set("id number code sku ref reference")
COUNTS = stem_set("count limit n k top max size")
RANKS = stem_set("top first best worst last latest")
UNITS = stem_set("second minute hour day week month quarter year")
ASKING = stem_set("look find check run call called named titled say see know")
DICTATED = re.compile(r"(?:\w:|\b(?:saying|(?:says?|remember|note) that))\s+(\S.*)", re.IGNORECASE | re.DOTALL)
STATEMENT = re.compile(r"\b(select\s.+\sfrom\s.+|print\(.+)", re.IGNORECASE | re.DOTALL)
SWITCHES = {"on": True, "enable": True, "yes": True, "off": False, "disable": False, "no": False}
KIND_WORDS = {
    "email": stem_set("email recipient cc"),
    "url": stem_set("url uri link website"),
    "file": stem_set("file filename path"),
    "date": stem_set("date since until"),
}


@dataclass
class Field:
    """One property of a schema, with references followed and `null` set aside."""

    name: str
    schema: Json
    root: Json
    required: bool = True
    depth: int = 0

    def __post_init__(self) -> None:
        schema = self.schema if isinstance(self.schema, dict) else {}
        for _ in range(DEEPEST):
            options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or []
            inner = next((o for o in options if isinstance(o, dict) and o.get("type") != "null"), {})
            if "$ref" in schema:
                definitions = self.root.get("$defs") or self.root.get("definitions") or {}
                inner = definitions.get(schema["$ref"].split("/")[-1], {})
            if not inner:
                break
            schema = inner | {k: v for k, v in schema.items() if k not in ("anyOf", "oneOf", "allOf", "$ref")}
        self.schema = schema
        self.named = stem_set(self.name)
        self.described = stem_set(str(schema.get("description", "")))

    @property
    def type(self) -> str:
        kinds = self.schema.get("type") or ("object" if "properties" in self.schema else "string")
        return kinds if isinstance(kinds, str) else next((kind for kind in kinds if kind != "null"), "null")

    @property
    def choices(self) -> list[Any]:
        return [self.schema["const"]] if "const" in self.schema else list(self.schema.get("enum", ()))

    @property
    def item(self) -> "Field":
        return Field(self.name, self.schema.get("items", {}), self.root, depth=self.depth + 1)

    def children(self) -> list["Field"]:
        required = self.schema.get("required", ())
        properties = self.schema.get("properties", {}) if self.depth < DEEPEST else {}
        names = dict.fromkeys([*properties, *(required if self.depth < DEEPEST else ())])
        return [Field(name, properties.get(name, {}), self.root, name in required, self.depth + 1) for name in names]

    def accepts(self, value: Any) -> bool:
        definitions = {key: self.root[key] for key in ("$defs", "definitions") if key in self.root}
        return value is not MISSING and Schema(definitions | self.schema).problem(value) is None

    def known(self, data: Json) -> Any:
        """The value of the same name in `data`, if it fits."""
        return self.fitted(data.get(field_key(self.name), MISSING))

    def fitted(self, value: Any) -> Any:
        if self.type == "string" and type(value) is int:
            value = str(value)
        elif (
            self.type in ("integer", "number") and isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d+)?", value)
        ):
            value = float(value) if "." in value else int(value)
        return value if value is not None and self.accepts(value) else MISSING

    def suggested(self, words: set[str]) -> Any:
        """The schema's own default, or its example that shares the most words with the request, if any does."""
        if self.schema.get("default") is not None:
            return self.schema["default"]
        shared = [(len(words & stem_set(str(example))), example) for example in self.schema.get("examples", ())]
        count, example = max(shared, key=lambda pair: pair[0], default=(0, MISSING))
        return example if count else MISSING


def fill(tool: ToolDef, facts: Facts) -> tuple[Json, list[str]]:
    """The arguments, and the names of the required ones for which nothing was found."""
    whole = Field(tool.name, tool.parameters, tool.parameters)
    arguments = _Filler(tool, facts).fields(whole)
    if isinstance(example := whole.suggested(facts.words), dict):
        arguments = example | arguments
    return arguments, [field.name for field in whole.children() if field.required and field.name not in arguments]


def how_to_give(tool: ToolDef, name: str) -> str:
    """A value for the argument as a message can state it, with the schema's example if it has one."""
    fields = Field("", tool.parameters, tool.parameters).children()
    known = [value for f in fields if f.name == name for value in (*f.schema.get("examples", ()), *f.choices)]
    return f'{name}: "{known[0] if known and isinstance(known[0], str) else "…"}"'


def unheeded(tool: ToolDef, text: str, arguments: Json) -> list[str]:
    """The words of a request that neither chose the tool nor went into its arguments."""
    fields = [field for field in Field("", tool.parameters, tool.parameters).children() if field.name in arguments]
    given = " ".join(f"{field.name} {field.schema.get('description', '')} {arguments[field.name]}" for field in fields)
    heeded = stem_set(f"{tool.name} {tool.description} {given}") | VAGUE | ASKING
    heeded |= {word for word, value in NUMBER_WORDS.items() if value in arguments.values()}
    words = re.findall(r"\w+(?:[,.]\d+|['\u2019]t)*", Facts(text).text)
    plain = [(word, re.sub(r",|\.0+$|(?<=\.\d)0+$", "", word)) for word in words]
    return list(dict.fromkeys(word for word, number in plain if not stem_set(number) <= heeded))


def is_search(tool: ToolDef) -> bool:
    """Whether all that the tool needs is a question. Such a tool suits a request that shares no word with it."""
    required = [field for field in Field("", tool.parameters, tool.parameters).children() if field.required]
    return len(required) == 1 and required[0].type == "string" and bool(required[0].named & QUESTIONS)


class _Filler:
    def __init__(self, tool: ToolDef, facts: Facts) -> None:
        self._facts = facts
        self._own_words = stem_set(f"{tool.name} {tool.description}")
        self._known_words = vocabulary(tool) | VAGUE | ASKING
        self._acts = acts(tool)
        self._taken: set[str] = set()
        """Words that a field has, so that no other field takes them for its subject."""

    def fields(self, parent: Field) -> Json:
        """Values that the request ties to a field go first. Required fields then share what is left."""
        children = parent.children()
        values = {field.name: self._tied(field, children) for field in children}
        for field in children:
            if field.required and values[field.name] is MISSING:
                values[field.name] = self._loose(field)
        return {name: value for name, value in values.items() if value is not MISSING}

    def _tied(self, field: Field, siblings: list[Field]) -> Any:
        facts = self._facts
        if (value := field.fitted(facts.stated(field.name))) is not MISSING:
            facts.numbers = [number for number in facts.numbers if number.value != value]
            self._taken |= field.named | stem_set(str(value))
            return value
        value = self._mentioned(field, siblings)
        if value is MISSING and (field.required or not field.named & (COUNTS | UNITS)):
            return field.known(facts.data)
        return value

    def _mentioned(self, field: Field, siblings: list[Field]) -> Any:
        facts = self._facts
        if field.choices:
            named = [c for c in field.choices if (words := stem_set(str(c))) and words <= facts.words]
            return max(named, key=lambda choice: len(str(choice)), default=MISSING)
        if field.type == "string" and _is_program(field) and (program := self._program(field)) is not MISSING:
            return program
        if field.type == "boolean":
            denied = re.search(r"\b(no|not|without|never)\b|n['\u2019]t\b", facts.text, re.IGNORECASE)
            return not denied if field.named and field.named <= facts.words else MISSING
        if field.type in ("integer", "number") or (field.type == "string" and field.named & IDENTIFIERS):
            fitting = [n for n in facts.numbers if 0 < _closeness(field, n) >= max(_closeness(s, n) for s in siblings)]
            return self._number(field, sorted(fitting, key=lambda number: -_closeness(field, number)))
        if field.type == "string" and (kind := _kind(field, facts)):
            return field.fitted(facts.take(kind))
        return MISSING

    def _loose(self, field: Field) -> Any:
        facts, suggested = self._facts, field.suggested(self._facts.words)
        if _is_program(field):
            return field.fitted(facts.take("quote") or field.schema.get("default"))
        if field.choices or field.type == "boolean":
            return suggested if suggested is not MISSING else self._choice(field)
        value = MISSING
        if field.type in ("integer", "number"):
            value = self._number(field, facts.numbers)
        elif field.type == "string":
            value = self._text(field)
        elif field.type == "array":
            value = self._list(field, suggested)
        elif field.type == "object":
            value = field.fitted(self.fields(field))
        return next((found for found in (value, suggested) if found is not MISSING), self._new_file(field))

    def _choice(self, field: Field) -> Any:
        """For a choice that the request does not name. A tool that changes something gets no guess."""
        if field.choices:
            return MISSING if self._acts and len(field.choices) > 1 else field.choices[0]
        said = [SWITCHES[word] for word in re.findall(r"\w+", self._facts.text.casefold()) if word in SWITCHES]
        return all(said) if said else MISSING if self._acts else False

    def _new_file(self, field: Field) -> Any:
        """Any name suits a file that is yet to be saved, so an example's will do."""
        saves = self._acts and any(stem_set(name) & BODIES for name in field.root.get("properties", ()))
        names = (name for name in field.schema.get("examples", ()) if KINDS["file"].fullmatch(str(name)))
        return next(names, MISSING) if saves else MISSING

    def _program(self, field: Field) -> Any:
        """The request's own statement, or an example with all its words. Any other answers a different question."""
        facts = self._facts
        if any(map(STATEMENT.match, facts.quotes)):
            return field.fitted(next(filter(STATEMENT.match, facts.quotes)))
        if statement := STATEMENT.search(facts.text):
            return field.fitted(statement[0])
        asked = facts.words - self._known_words
        fitting = [example for example in field.schema.get("examples", ()) if asked <= stem_set(str(example))]
        return next(iter(fitting), MISSING) if asked else MISSING

    def _number(self, field: Field, candidates: list[Number]) -> Any:
        for number in candidates:
            if (value := field.fitted(number.written if field.type == "string" else number.value)) is not MISSING:
                self._facts.numbers.remove(number)
                return value
        return MISSING

    def _text(self, field: Field) -> Any:
        facts = self._facts
        if "pattern" in field.schema:
            tokens = [*facts.quotes, *(token.strip(".,;:!?#()") for token in facts.text.split()[:200])]
            return next((token for token in tokens if field.accepts(token)), MISSING)
        if _kind(field, facts):
            return field.fitted(facts.take("quote")) if field.named & KIND_WORDS["file"] else MISSING
        if quote := facts.take("quote"):
            self._taken |= stem_set(quote)
            return field.fitted(quote)
        if field.named & IDENTIFIERS and not field.named & PROSE:
            return field.fitted(code) if (code := facts.take("code")) else self._number(field, facts.numbers)
        text = self._prose(field) if field.named & PROSE else self._subject(field)
        return field.fitted(text[: field.schema.get("maxLength")]) if text else MISSING

    def _prose(self, field: Field) -> str:
        facts = self._facts
        if field.named & BODIES and facts.material:
            return facts.material
        if not field.named & QUESTIONS and (dictated := DICTATED.search(facts.text)):
            return dictated[1]
        # The order to write something is not the thing itself.
        return "" if self._acts and field.named & WRITINGS else facts.text

    def _subject(self, field: Field) -> str:
        """What the request is about: a name in it, or its words less those that only ask for the tool."""
        asking = self._own_words | self._taken | field.named | ASKING
        tokens = [token.strip(".,;:!?()") for token in self._facts.text.split()]
        kept = [place for place, token in enumerate(tokens) if not stem_set(token) <= asking]
        names = (name for name in self._facts.names if not stem_set(name) <= asking)
        subject = next(names, " ".join(tokens[kept[0] : kept[-1] + 1]) if kept else "")
        self._taken |= stem_set(subject)
        return subject

    def _list(self, field: Field, suggested: Any) -> Any:
        item, facts = field.item, self._facts
        if item.choices:
            values = [choice for choice in item.choices if stem_set(str(choice)) & facts.words]
        elif item.type in ("integer", "number"):
            values = [number.value for number in facts.numbers]
        elif item.type == "string":
            kind = _kind(item, facts)
            listed = _labels(facts.text) or parts(facts.text) if suggested is MISSING else []
            values = facts.found[kind] if kind else facts.quotes or listed
        else:
            rows = [value for value in facts.data.values() if isinstance(value, list) and field.accepts(value)]
            values = rows[-1] if rows else [self.fields(item)]
        return field.fitted(values) if values else MISSING


def _is_program(field: Field) -> bool:
    return field.type == "string" and not field.choices and bool((field.named | field.described) & PROGRAMS)


def _labels(text: str) -> list[str]:
    """The words in a list such as "apples 3, pears 5"."""
    labels = re.findall(r"\b([^\W\d]+):? -?\d", text)
    return labels if len(labels) > 1 else []


def _kind(field: Field, facts: Facts) -> str | None:
    """Which special kind of text the field holds, if any."""
    hints = field.named | stem_set(str(field.schema.get("format", "")))
    if field.name.lower() == "to" and (facts.found["email"] or "subject" in field.root.get("properties", ())):
        return "email"
    if field.named & PROSE:
        return None
    for kind, words in KIND_WORDS.items():
        if hints & words or (field.described & words and facts.found[kind]):
            return kind
    return None


def _closeness(field: Field, number: Number) -> int:
    """How strongly the words around a number point to this field."""
    if field.type not in ("integer", "number") and not field.named & IDENTIFIERS:
        return 0
    if number.after in UNITS:  # 30 days are no value for `months`.
        return 4 if number.after in field.named | field.described else 0
    if field.named & UNITS:
        return 3 if number.before in field.named else 0
    if {number.before, number.after} & field.named:
        return 3
    if field.named & COUNTS and number.before in RANKS:
        return 2
    return int(number.after in field.described or (field.required and number.before in field.described))

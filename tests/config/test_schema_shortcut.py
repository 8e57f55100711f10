"""The shortcut never passes what the real validator refuses."""

import random

from jsonschema import Draft202012Validator

from teamwright.config.schema_shortcut import TYPES, surely_fits

NAMES = ["a", "b"]


def any_value(pick, depth=2):
    kind = pick.randrange(3) if depth else 0
    if kind == 0:
        return pick.choice(["a", "b", 0, 1, 1.0, 1.5, True, False, None])
    members = {name: any_value(pick, depth - 1) for name in pick.sample(NAMES, pick.randrange(3))}
    return members if kind == 1 else list(members.values())


def any_schema(pick, depth=2):
    if not depth:
        return pick.choice([{}, False, {"type": pick.choice(list(TYPES))}])
    keywords = {
        "type": pick.choice(list(TYPES)),
        "enum": pick.sample(["a", 1, True, None], 2),
        "anyOf": [any_schema(pick, depth - 1), any_schema(pick, 0)],
        "items": any_schema(pick, depth - 1),
        "properties": {pick.choice(NAMES): any_schema(pick, depth - 1)},
        "required": [pick.choice(NAMES)],
        "additionalProperties": any_schema(pick, 0),
        "minimum": 1,
        "title": "a",
    }
    return dict(pick.sample(list(keywords.items()), pick.randrange(1, 4)))


def test_what_it_passes_is_valid():
    pick = random.Random(0)
    schemas, values = [any_schema(pick) for _ in range(600)], [any_value(pick) for _ in range(60)]
    passed = [(schema, value) for schema in schemas for value in values if surely_fits(value, schema)]
    assert len(passed) > 1000
    assert [(schema, value) for schema, value in passed if not Draft202012Validator(schema).is_valid(value)] == []

import gc
import json

import pytest

from teamwright.text import as_text
from teamwright.toolbox.openapi import yaml_text
from tests.support.builtin_tools import serve
from tests.support.configs import assert_reported, load, problems
from tests.toolbox.openapi.shop import NUMBER, TEXT, operation, parameter, project, spec, thing, tools_of

YAML = """openapi: &first 3.1.0
paths:
  /t:
    get:
      operationId: find
      parameters:
        - &first {name: on, in: query, schema: {type: string, enum: [no, 2024-01-31, 12:30, 010, 7, é]}}
        - {<<: *first, name: too}
      responses: {200: {description: =}}
"""
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def body_of(root, schema, **schemas):
    return tools_of(root, spec({"/t": {"post": operation("it", body=schema)}}, **schemas))["it"].parameters


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_is_read_as_openapi_means_it(tmp_path, encoding):
    fields = tools_of(tmp_path, YAML.replace("\n", "\r\n").encode(encoding), name="s.yaml")["find"].parameters.json
    choices = {"type": "string", "enum": ["no", "2024-01-31", "12:30", "010", "7", "é"]}
    assert fields["properties"] == {"on": choices, "too": choices}


def test_large_yaml_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    parsed, real = [], yaml_text.yaml_as_json
    monkeypatch.setattr(yaml_text, "yaml_as_json", lambda data: parsed.append(1) or real(data))
    large = YAML + "#" * 100_000
    texts = [large, large, large.replace("find", "seek")]
    assert [list(tools_of(tmp_path, text, name="s.yaml")) for text in texts] == [["find"], ["find"], ["seek"]]
    assert len(parsed) == 2
    (copy,) = (tmp_path / "database/specs").iterdir()
    copy.write_text("{broken")
    assert list(tools_of(tmp_path, large, name="s.yaml")) == ["find"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("s.json", '{"swagger": "2.0"}', "Swagger 2"),
        ("s.json", '{"openapi": "3.0.0",\n}', "line 2"),
        ("s.json", "[" * 100_000, "nested"),
        ("s.yaml", "<html>Sign in</html>", "not an OpenAPI 3"),
        ("s.yaml", "openapi: 3.1.0", "no operations"),
        ("s.yaml", "a: 1\n\tb: 2", "line 2"),
        ("s.yaml", YAML.encode("cp1252"), "UTF-8"),
        ("s.yaml", "- " * 100_000, "nest"),
        ("s.yaml", ALIASES, "aliases"),
        ("s.yaml", "a: &a [*a]", "Circular"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_spec_that_cannot_be_used_is_refused_with_the_cause(tmp_path, name, content, cause):
    assert_reported(problems(tmp_path, **project(content, name=name)), ("tools.json: apis.shop.spec", cause))


def test_check_names_what_it_cannot_offer_and_fetches_nothing(tmp_path):
    (tmp_path / "near.json").write_text(json.dumps(TEXT))
    with serve() as site:
        paths = {
            "/far": {"post": operation("far", body={"$ref": f"{site.url}/pet.json"})},
            "/near": {"post": operation("near", body={"$ref": "near.json"})},
            "/lost": {"post": operation("lost", body=ref("Gone"))},
            "/odd": {"get": {"operationId": "odd", "parameters": [7]}},
            "/whole": {"$ref": f"{site.url}/path.json"},
            "/fine": {"get": operation("fine") | {"responses": {"200": {"$ref": f"{site.url}/reply.json"}}}},
        }
        blueprint = load(tmp_path, **project(spec(paths)))
        found = problems(tmp_path, **project(spec(paths), listed=["shop.far", "shop.fin"]))
    assert (list(blueprint.toolbox.tools), site.requests) == (["shop__fine"], [])
    causes = [
        ("/whole", "fetched"),
        ("'far'", "fetched"),
        ("'near'", "Bundle"),
        ("'lost'", "Gone"),
        ("'odd'", "malformed"),
    ]
    assert_reported(blueprint.config.notes, *(("tools.json: apis.shop", *words) for words in causes))
    assert_reported(found, ("nodes.json: nodes[0].tools[0]", "fetched"), ("nodes.json: nodes[0].tools[1]", "'fine'"))


def test_every_operation_gets_a_name_that_models_take(tmp_path):
    ids = {"/a": "repos/get", "/b": "x" * 90, "/c": "twice", "/d": "twice", "/e/{id}": None}
    names = list(tools_of(tmp_path, spec({path: {"get": operation(name)} for path, name in ids.items()})))
    assert names[2:] == ["get_e_id", "get_c", "get_d"]
    assert names[0].startswith("repos_get_") and len(f"shop__{names[1]}") == 64


def test_a_schema_of_version_3_0_checks_what_it_means(tmp_path):
    base = thing(id={**NUMBER, "readOnly": True}, size={**NUMBER, "minimum": 0, "exclusiveMinimum": True})
    more = thing(kind={**TEXT, "enum": ["a"], "nullable": True, "required": True}, parent=ref("Pet"))
    schema = body_of(
        tmp_path,
        ref("Pet"),
        Base=base,
        Pet={"type": "object", "allOf": [ref("Base"), more], "required": ["id", "size"]},
    )
    assert list(schema.json["properties"]["body"]["properties"]) == ["kind", "parent", "size"]
    assert schema.problem({"body": {"size": 1, "kind": None, "parent": {"size": 2}}}) is None
    for wrong in ({}, {"size": 0}, {"size": 1, "kind": "b"}, {"size": 1, "parent": 3}):
        assert schema.problem({"body": wrong})


def test_references_that_multiply_stay_small(tmp_path):
    schemas = {f"S{n}": thing(**{f"to{m}": ref(f"S{m}") for m in range(30)}, n=NUMBER) for n in range(30)}
    schema = body_of(tmp_path, ref("S0"), **schemas)
    assert len(as_text(schema.json)) <= 6000 and "$ref" not in as_text(schema.json)
    assert "properties" not in schema.json["properties"]["body"]["properties"]["to1"]
    # The model is shown less than is checked.
    assert "integer" in schema.problem({"body": {"to1": {"n": "one"}}})


def test_parameters_of_a_path_and_by_reference(tmp_path):
    item = {"parameters": [parameter("n"), ref("Page")], "get": operation("it", parameter("n", schema=NUMBER))}
    schema = tools_of(tmp_path, spec({"/t": item}, Page=parameter("page", required=True)))["it"].parameters.json
    assert (schema["properties"], schema["required"]) == ({"n": NUMBER, "page": TEXT}, ["page"])


def test_parsing_yaml_is_not_held_up_by_collections():
    collections = []
    gc.callbacks.append(note := lambda phase, about: collections.append(phase))
    try:
        text = yaml_text.yaml_as_json(b"- a: b\n" * 5000)
    finally:
        gc.callbacks.remove(note)
    assert collections.count("start") <= 2 and gc.isenabled()
    assert json.loads(text) == [{"a": "b"}] * 5000

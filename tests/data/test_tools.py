import json
import math
import random
from collections import Counter

import pytest
from jsonschema import Draft202012Validator, SchemaError
from openai.types.chat import ChatCompletionMessageFunctionToolCall

from ptrue.data.allowance import TooCostly
from ptrue.data.records import ToolCall
from ptrue.data.tools import call_text, read_call, read_tools, schema_fault
from ptrue.errors import InputError

ORDER = {
    "name": "order",
    "description": "Order goods.",
    "parameters": {
        "type": "object",
        "properties": {
            "count": {"type": "integer", "minimum": 1},
            "price": {"type": "number", "multipleOf": 0.5},
            "size": {"enum": ["S", "M"]},
            "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
            "notes": {"type": "object", "additionalProperties": {"type": "integer"}},
        },
        "required": ["count"],
        "$defs": {"line": {"properties": {"sku": {"type": "integer"}}, "required": ["sku"]}},
    },
}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def fault(schema, arguments):
    tools = read_tools([{"name": "f", "parameters": schema}])
    return schema_fault(ToolCall("f", json.dumps(arguments)), tools)


def test_both_shapes_of_a_tool_read_alike():
    tools = read_tools([ORDER])
    assert tools == read_tools([{"type": "function", "function": ORDER}]) == read_tools(tools)
    assert json.loads(tools[0].text) == ORDER


OPENAI = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a":"\\u00e9"}'}}


@pytest.mark.parametrize(
    "call",
    [
        OPENAI,
        ChatCompletionMessageFunctionToolCall(**OPENAI),
        {"name": "f", "args": {"a": "é"}, "id": "1", "type": "tool_call"},
        {"name": "f", "arguments": {"a": "é"}},
        {"name": "f", "arguments": '{ "a" :\n"é" }'},
    ],
)
def test_every_shape_of_a_call_reads_alike(call):
    assert call_text(read_call(call)) == 'f({"a": "é"})'


@pytest.mark.parametrize("rest", [{}, {"arguments": ""}, {"arguments": None}, {"args": {}}])
def test_a_call_may_have_no_arguments(rest):
    assert schema_fault(read_call({"name": "now"} | rest), read_tools([{"name": "now"}])) is None


@pytest.mark.parametrize(
    "call",
    [
        None,
        "f()",
        [OPENAI],
        {"arguments": {}},
        {"name": 3, "arguments": {}},
        {"function": None},
        {"name": "f", "parameters": {"a": 1}},
        {"name": "f", "arguments": {"a": object()}},
    ],
)
def test_what_is_not_a_call_is_refused(call):
    with pytest.raises(InputError):
        read_call(call)


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([], "not a list of tools"),
        (ORDER, "not a list of tools"),
        ([ORDER, {"type": "function"}], "Tool 2: .* not a function's definition"),
        ([ORDER, ORDER], "Tool 2: another tool is named 'order'"),
    ],
)
def test_what_is_not_a_list_of_tools_is_refused(tools, message):
    with pytest.raises(InputError, match=message):
        read_tools(tools)


def test_a_call_that_fits_has_no_fault():
    call = ToolCall(
        "order", '{"count": 2.0, "price": 1.5, "lines": [{"sku": 1}], "notes": {"a": 1}}'
    )
    assert schema_fault(call, read_tools([ORDER])) is None


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("SECRET", "{}", "unknown tool, not of order"),
        ("order", '{"count": SECRET}', "not valid JSON"),
        ("order", '{"count": 1, "SECRET": 1, "SECRET": 2}', "appears twice"),
        ("order", '{"count": 1, "price": NaN}', "NaN"),
        ("order", '{"count": 1, "price": 1e999}', "infinite"),
        pytest.param("order", f'{{"count": 1, "price": {10**400}}}', "too large", id="huge"),
        ("order", '["SECRET"]', "not a JSON object"),
        ("order", '{"size": "S"}', "count is required"),
        ("order", '{"count": "SECRET"}', 'count must meet {"type": "integer"}'),
        ("order", '{"count": true}', "integer"),
        ("order", '{"count": 0}', '{"minimum": 1}'),
        ("order", '{"count": 1, "size": "SECRET"}', '["S", "M"]'),
        ("order", '{"count": 1, "SECRET": 1}', "does not list"),
        ("order", '{"count": 1, "lines": [{"sku": "SECRET"}]}', "lines[0].sku must"),
        ("order", '{"count": 1, "lines": [{"SECRET": 1}]}', "lines[0].sku is required"),
        ("order", '{"count": 1, "notes": {"SECRET": "SECRET"}}', "notes.* must"),
    ],
)
def test_a_fault_is_named_without_quoting_the_call(name, arguments, expected):
    found = schema_fault(ToolCall(name, arguments), read_tools([ORDER]))
    assert expected in found
    assert "SECRET" not in found


def test_nan_among_parsed_arguments_is_a_fault_too():
    call = read_call({"name": "order", "args": {"count": 1, "price": math.nan}})
    assert "NaN" in schema_fault(call, read_tools([ORDER]))


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": True},
        {"additionalProperties": {}},
        {"patternProperties": {"^a": {}}},
        {"allOf": [{"properties": {"a": {}}}]},
        {"$ref": "#/$defs/x", "$defs": {"x": {"properties": {"a": {}}}}},
        {"$schema": DRAFT_7, "$ref": "#/definitions/x", "definitions": {"x": {"required": ["a"]}}},
    ],
)
def test_an_argument_passes_only_where_the_schema_provides_for_it(schema):
    assert fault(schema, {"a": 1}) is None
    assert (fault(schema, {"a": 1, "b": 1}) is None) == ("additionalProperties" in schema)


def test_a_schema_may_be_recursive_or_of_an_older_draft():
    tree = {"type": "object", "properties": {"child": {"$ref": "#"}}}
    assert fault(tree, {"child": {"child": {}}}) is None
    assert "child.child must" in fault(tree, {"child": {"child": 1}})
    pair = {"$schema": DRAFT_7, "properties": {"at": {"items": [{"type": "string"}]}}}
    assert "at[0] must" in fault(pair, {"at": [1]})


@pytest.mark.parametrize(
    "schema",
    [
        "object",
        {"type": "dict"},
        {"$schema": []},
        {"properties": {"a": {"pattern": "("}}},
        {"properties": {"a": {"maximum": math.nan}}},
        {"properties": {"a": {"$ref": "#/$defs/absent"}}},
        {"properties": {"a": {"$ref": "#/title"}}, "title": "text"},
        {"$ref": "#"},
        {"properties": {"a": {"allOf": [{"$ref": "#/properties/a"}]}}},
    ],
)
def test_an_invalid_schema_is_the_callers_error(schema):
    with pytest.raises(InputError, match=r"^Tool .*[Ss]chema"):
        fault(schema, {"a": 1} if "properties" in schema else {})


def test_a_reference_to_another_document_is_never_fetched(tmp_path):
    """Left to its defaults, jsonschema would read this file and pass the call."""
    (other := tmp_path / "other.json").write_text('{"type": "integer"}')
    with pytest.raises(InputError, match="never fetched"):
        fault({"properties": {"a": {"$ref": other.as_uri()}}}, {"a": 1})


def test_a_custom_tool_takes_free_text_as_its_one_argument():
    tools = read_tools([{"type": "custom", "custom": {"name": "sql", "description": "Run it."}}])
    assert tools == read_tools([{"type": "custom", "name": "sql", "description": "Run it."}])
    sent = {"id": "1", "type": "custom", "custom": {"name": "sql", "input": "SELECT 'é'"}}
    for call in read_call(sent), ToolCall.of(sent), read_call(ToolCall.of(sent)):
        assert call_text(call) == """sql({"input": "SELECT 'é'"})"""
        assert schema_fault(call, tools) is None
    assert "does not list" in schema_fault(ToolCall("sql", '{"query": ""}'), tools)


def test_anthropics_custom_tool_keeps_its_schema():
    tool = {"type": "custom", "name": "order", "input_schema": ORDER["parameters"]}
    assert schema_fault(ToolCall("order", "{}"), read_tools([tool])).endswith("count is required")


def test_a_providers_own_tool_takes_any_arguments_or_is_left_out():
    tools = read_tools([{"type": "web_search"}, {"type": "bash_20250124", "name": "bash"}])
    assert [tool.name for tool in tools] == ["bash"]
    assert schema_fault(ToolCall("bash", '{"command": "ls"}'), tools) is None
    unnamed = read_tools([{"type": "web_search"}])
    assert "unknown tool" in schema_fault(ToolCall("bash", "{}"), unnamed)


@pytest.mark.parametrize(
    ("pattern", "fits", "breaks"),
    [
        (r"^\p{L}+$", "Åsa", "A1"),
        (r"^\u{1F600}$", "😀", "u"),
        (r"^(?<letter>[^])\k<letter>$", "aa", "ab"),
        (
            r"^\d{4}-\d{2}-\d{2}T\d{2}[:.]\d{2}[:.]\d{2}[:.]\d{9}$",
            "2024-01-01T01:01:01.123456789",
            "",
        ),
    ],
)
def test_a_pattern_may_be_in_javascripts_dialect(pattern, fits, breaks):
    schema = {"$schema": DRAFT_7, "properties": {"a": {"pattern": pattern}, "b": {"$ref": "#"}}}
    assert fault(schema, {"a": fits, "b": {"a": fits}}) is None
    assert "b.a must meet" in fault(schema, {"b": {"a": breaks}})
    for rest in ("additionalProperties", "unevaluatedProperties"):
        keyed = {"properties": {"a": {"patternProperties": {pattern: {}}, rest: False}}}
        assert fault(keyed, {"a": {fits: 1}}) is None
        assert rest in fault(keyed, {"a": {breaks: 1}})


def fields(count, start=0):
    kinds = ({"type": "string"}, {"type": "integer"}, {"items": {"type": "string"}})
    described = ({"description": f"Field {i}.", "maxLength": i + 1} for i in range(start, 10**9))
    return {"properties": {f"p{i}": kinds[i % 3] | next(described) for i in range(count)}}


def test_many_ordinary_tools_are_read_and_each_part_is_still_checked():
    tools = [{"name": f"t{i}", "parameters": fields(20, 20 * i)} for i in range(128)]
    assert "p19 must meet" in schema_fault(ToolCall("t127", '{"p19": ""}'), read_tools(tools))
    tools[127]["parameters"]["properties"]["p19"]["maxLength"] = -1
    with pytest.raises(InputError, match=r"Tool 128: .*-1 is less than"):
        read_tools(tools)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (fields(30_000), "100,000 JSON values"),
        ({"description": "x" * 2_000_001}, "2,000,000 characters"),
        ({"$defs": {str(i): {"$anchor": f"a{i}"} for i in range(501)}}, r"\$anchor"),
        ({"pattern": "(a{1000}){1000}"}, "repeats"),
        ({"pattern": "a{0000000000999999}"}, "repeats"),
        ({"pattern": "(?x)a{999 999}"}, "repeats"),
        ({"pattern": "(" * 20 + "a" + ")+" * 20}, "repeats"),
    ],
    ids=range(7),
)
def test_a_schema_past_a_limit_is_refused(schema, cause):
    with pytest.raises(TooCostly, match=cause):
        read_tools([{"name": "f", "parameters": schema}])


def test_reading_schemas_has_a_limit_on_its_time(monkeypatch):
    monkeypatch.setattr("ptrue.data.tools.READING_SECONDS", 0.001)
    with pytest.raises(TooCostly, match="reading the schemas"):
        read_tools([{"name": "f", "parameters": fields(10_000)}])


NESTED = {str(i): {"anyOf": [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(60)}


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ({"pattern": r"^(\w+\s?)*$"}, "a" * 400_000 + "!"),
        ({"patternProperties": {"^(a|aa)+$": {}}}, {"a" * 99 + "!": 1}),
        (
            {"unevaluatedProperties": False, "patternProperties": {"^(a|aa)+$": {}}},
            {"a" * 99 + "!": 1},
        ),
        ({"$schema": DRAFT_7, "pattern": "^(a|aa)+$"}, "a" * 99 + "!"),
        ({"$ref": "#/$defs/0"}, 1),
        ({"unevaluatedItems": {}}, [1] * 2001),
        ({}, "a" * 500_000),
    ],
    ids=range(7),
)
def test_a_check_that_is_given_up_never_passes(monkeypatch, part, value):
    monkeypatch.setattr("ptrue.data.tools.CHECKING_SECONDS", 0.02)
    schema = {"properties": {"a": part}, "$defs": NESTED | {"60": {"type": "string"}}}
    with pytest.raises(TooCostly):
        fault(schema, {"a": value})


def drawn_value(rng, depth=2):
    size = rng.randrange(4)
    if depth and rng.random() < 0.6:
        items = {name: drawn_value(rng, depth - 1) for name in rng.sample(["a", "b", "ab"], size)}
        return items if rng.random() < 0.7 else list(items.values())
    return rng.choice([1, 1.0, True, 0, False, None, "a", "1", 2.5])


def drawn_schema(rng, depth=3):
    def part():
        return drawn_schema(rng, depth - 1) if rng.random() < 0.8 else rng.random() < 0.5

    rules = {
        "type": lambda: rng.choice(["object", "array", "string", "integer"]),
        "required": lambda: rng.sample(["a", "b"], 1),
        "pattern": lambda: "^a",
        "uniqueItems": lambda: True,
        "minimum": lambda: 1,
        "enum": lambda: ["a", "b"],
        "$ref": lambda: "#/$defs/x",
    }
    if depth:
        one = ("additionalProperties", "unevaluatedProperties", "items", "if", "then", "else")
        rules |= dict.fromkeys(one, part)
        rules |= dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: [part(), part()])
        named = ("properties", "patternProperties", "dependentSchemas")
        rules |= dict.fromkeys(named, lambda: {rng.choice("ab"): part()})
        rules |= dict.fromkeys(rng.sample(["unevaluatedProperties", "type"], 1), lambda: False)
    chosen = {name: rules[name]() for name in rng.sample(list(rules), rng.randint(1, 3))}
    spoiled = rng.choice([name for name in rules if name != "$ref"])
    return chosen | ({spoiled: drawn_value(rng)} if rng.random() < 0.02 else {})


def test_schemas_and_arguments_are_judged_as_jsonschema_judges_them():
    rng, outcomes = random.Random(0), Counter()
    for _ in range(250):
        schema = {"properties": {"a": drawn_schema(rng)}, "$defs": {"x": {"properties": {"b": {}}}}}
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError:
            with pytest.raises(InputError):
                fault(schema, {})
            outcomes["invalid"] += 1
            continue
        for arguments in ({"a": drawn_value(rng)} for _ in range(5)):
            fits = Draft202012Validator(schema).is_valid(arguments)
            assert (fault(schema, arguments) is None) == fits, (schema, arguments)
            outcomes[fits] += 1
    assert min(outcomes[kind] for kind in (True, False, "invalid")) > 5

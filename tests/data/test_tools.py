import json
import math

import pytest
from openai.types.chat import ChatCompletionMessageFunctionToolCall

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

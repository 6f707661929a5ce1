from functools import reduce

import pytest

from gembridge.analysis.schema_check import check_schema
from gembridge.errors import UsageError


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def nested(levels):
    return reduce(lambda inner, _: record(a=inner), range(levels), {"type": "string"})


def chain(length, link):
    definitions = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": definitions | {f"d{length}": {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        (nested(100), "levels deep"),
        ({"const": reduce(lambda inner, _: [inner], range(5000), [])}, "levels deep"),
        ({"$ref": "#"}, "without end"),
        ({"$dynamicAnchor": "a", "$dynamicRef": "#a"}, "without end"),
        ({"items": {"anyOf": [{"type": "null"}, {"$ref": "#/items"}]}}, "without end"),
        ({"$defs": {"a": {"not": {"$ref": "#/$defs/b"}}, "b": {"allOf": [{"$ref": "#/$defs/a"}]}}}, "without end"),
        (chain(100, lambda onward: onward), "too many"),
        (chain(14, lambda onward: {"anyOf": [onward, dict(onward)]}), "too many"),
        (chain(100, lambda onward: record(a=onward)), "no answer"),
        (record(a={"$ref": "#"}), "no answer"),
        (record(a={"enum": []}), "no answer"),
        ({"title": "a", "$ref": "#/title"}, "refers to"),
        ({"allOf": [{}], "$ref": "#/allOf/x"}, "refers to"),
    ],
)
def test_a_schema_that_no_reply_could_be_checked_against_is_refused(schema, why):
    with pytest.raises(UsageError, match=why):
        check_schema(schema)


@pytest.mark.parametrize(
    "schema",
    [
        nested(20),
        record(children={"type": "array", "items": {"$ref": "#"}}),
        record(next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
        record(**{"$ref": {"type": "string"}, "a": {"const": {"$ref": "nowhere"}}}),
    ],
)
def test_one_that_repeats_and_can_end_is_taken(schema):
    check_schema(schema)


async def test_it_is_refused_before_a_request_is_spent(world, gemini):
    async with world.connect() as agent:
        for schema in (nested(100), {"$ref": "#"}):
            assert (await agent.failure("gemini_generate", prompt="hi", json_schema=schema))[
                "error"
            ] == "bad_json_schema"
    assert gemini.calls == []

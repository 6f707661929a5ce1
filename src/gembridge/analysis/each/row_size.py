"""How much output a row is expected to need. If the guess is low, a reply is cut and the rest is asked for again."""

from collections.abc import Iterator
from typing import Any

from gembridge.analysis.options import Options
from gembridge.models.tokens import Tally
from gembridge.routing.budget import Budget
from gembridge.routing.slots import Strength

_FREE_ANSWER, _TEXT_FIELD, _SHORT_FIELD = 200, 25, 8
_ITEMS, _FINDINGS, _FINDING = 4, 3, 35
# A schema may refer to itself, or to one definition from very many places.
_DEEPEST, _MOST_VISITS = 8, 2000
# Thinking counts against the same limit.
_SHARE_FOR_ROWS = {"minimal": 0.8, "low": 0.7, "medium": 0.5, "high": 0.4, "xhigh": 0.3}


def output_room(budget: Budget, options: Options) -> int:
    """The tokens of rows that one reply can hold, whichever model of the chain gives it."""
    models = (state.slot.model for state in budget.slot_states if state.slot.strength is Strength.CHAIN)
    most = min(min(model.max_output, model.window - model.input_room) for model in models)
    return int(min(most, options.max_output_tokens or most) * _SHARE_FOR_ROWS[options.thinking_level])


def answer_tokens(options: Options) -> int:
    schema = options.json_schema
    return _tokens(schema, schema, 0, iter(range(_MOST_VISITS, 0, -1))) if schema else _FREE_ANSWER


def row_tokens(label: str, file_tokens: int, answer: int) -> int:
    """The path is written for the row, and again for each finding."""
    findings = min(_FINDINGS, 1 + file_tokens // _FINDING)
    return answer + findings * _FINDING + int((1 + findings) * (Tally.of(label).text_tokens + 5))


def _tokens(schema: Any, root: Any, depth: int, visits: Iterator[int]) -> int:
    def of(inner: Any) -> int:
        return _tokens(inner, root, depth + 1, visits)

    if not isinstance(schema, dict) or depth > _DEEPEST or not next(visits, 0):
        return _TEXT_FIELD
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        return of(target)
    if fields := schema.get("properties"):
        return sum(len(name) // 3 + 3 + of(inner) for name, inner in fields.items())
    if choices := [*schema.get("anyOf", ()), *schema.get("oneOf", ())]:
        return max(map(of, choices))
    if parts := [*schema.get("allOf", ()), *schema.get("prefixItems", ())]:
        return sum(map(of, parts))
    if "items" in schema:
        return int(max(min(_ITEMS, schema.get("maxItems", _ITEMS)), schema.get("minItems", 0))) * of(schema["items"])
    if schema.get("type") in ("object", "array"):
        return _FREE_ANSWER
    is_short = schema.keys() & {"enum", "const"} or schema.get("type") in ("number", "integer", "boolean", "null")
    return _SHORT_FIELD if is_short else _TEXT_FIELD

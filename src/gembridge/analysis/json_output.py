"""`output_format: json`: the caller's schema inside ours, and the check of a reply against it."""

import json
import math
from collections.abc import Iterator
from datetime import datetime
from fractions import Fraction
from functools import cache
from typing import Any

from gembridge.analysis.notes import unfenced
from gembridge.errors import JsonObject

_ANY_JSON = {"anyOf": [{"type": "object"}, {"type": "array"}]}
_ANSWERS_PLACE = "#/properties/answer/anyOf/0"
# Keywords whose values are data, and those whose keys are names.
_DATA, _BY_NAME = ("const", "enum", "default", "examples"), ("properties", "patternProperties", "$defs", "definitions")


def problem_with(text: str, schema: JsonObject | None) -> str | None:
    """Why a reply is not the JSON that was asked for, or None if it is."""
    try:
        value = json.loads(unfenced(text), parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        return f"it is not JSON ({error})"
    if schema is None:
        return None
    import jsonschema
    from referencing import Registry

    formats = jsonschema.FormatChecker(("date", "uuid"))
    formats.checks("date-time", ValueError)(lambda one: not isinstance(one, str) or bool(datetime.fromisoformat(one)))
    # An empty registry, or the validator would fetch a `$ref` from the network.
    errors = _validator()(schema, registry=Registry(), format_checker=formats).iter_errors(value)
    try:
        worst = jsonschema.exceptions.best_match(errors)
    except RecursionError:
        return "it is nested too deeply to check"
    return f"it breaks the schema at {worst.json_path}: {worst.message[:200]}" if worst else None


@cache
def _validator() -> Any:
    import jsonschema

    def multiple_of(validator: Any, step: float, value: Any, _schema: JsonObject) -> Iterator[Exception]:
        """By their decimal digits: as floats, 19.99 is no multiple of 0.01."""
        is_finite = not isinstance(value, float) or math.isfinite(value)
        if validator.is_type(value, "number") and not (is_finite and Fraction(str(value)) % Fraction(str(step)) == 0):
            yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")

    return jsonschema.validators.extend(jsonschema.Draft202012Validator, {"multipleOf": multiple_of})  # type: ignore[no-untyped-call]


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


def around_answer(fields: JsonObject, schema: JsonObject | None) -> JsonObject:
    """The schema of a reply with those fields, and then an `answer` that is the caller's JSON or null."""
    theirs, hoisted = placed_at(_ANSWERS_PLACE, schema)
    answer = {"anyOf": [theirs, {"type": "null"}]}
    return {"type": "object", "properties": {**fields, "answer": answer}, "required": [*fields, "answer"], **hoisted}


def placed_at(place: str, schema: JsonObject | None) -> tuple[JsonObject, JsonObject]:
    """The caller's schema as it must stand at that place in one of ours, and what must be added at the top of ours."""
    given = schema or _ANY_JSON
    theirs = _moved(given, str(given.get("$id", "")).partition("#")[0], place)
    hoisted = {"$defs": theirs.pop("$defs")} if "$defs" in theirs else {}
    return {keyword: value for keyword, value in theirs.items() if keyword not in ("$id", "$schema")}, hoisted


def _moved(schema: Any, own_address: str, place: str) -> Any:
    """A caller's schema, with its references pointing to where it lies inside ours. Its `$defs` go to the top."""
    if isinstance(schema, list):
        return [_moved(inner, own_address, place) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    moved: JsonObject = {}
    for keyword, value in schema.items():
        if keyword == "$ref" and isinstance(value, str):
            pointer = "#" if value == own_address else value.removeprefix(own_address)
            is_inside = (pointer == "#" or pointer.startswith("#/")) and not pointer.startswith("#/$defs/")
            moved[keyword] = place + pointer[1:] if is_inside else pointer
        elif keyword in _BY_NAME and isinstance(value, dict):
            moved[keyword] = {name: _moved(inner, own_address, place) for name, inner in value.items()}
        else:
            moved[keyword] = value if keyword in _DATA else _moved(value, own_address, place)
    return moved

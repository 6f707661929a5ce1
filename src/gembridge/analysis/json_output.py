"""`output_format: json`: the caller's schema, and the check of a reply against it."""

import json
from collections.abc import Iterator
from typing import Any

from gembridge.analysis.notes import unfenced
from gembridge.errors import JsonObject, UsageError


def check_schema(schema: JsonObject) -> None:
    import jsonschema

    fix = 'Give a JSON Schema object whose `$ref`s point inside it, such as {"type": "object"}.'
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UsageError("bad_json_schema", f"json_schema is not valid: {error.message[:200]}.", fix) from None
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for reference in _references(schema):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise UsageError("bad_json_schema", f"json_schema refers to {reference[:100]!r}.", fix) from None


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

    # An empty registry, or the validator would fetch a `$ref` from the network.
    errors = jsonschema.Draft202012Validator(schema, registry=Registry()).iter_errors(value)
    worst = jsonschema.exceptions.best_match(errors)
    return f"it breaks the schema at {worst.json_path}: {worst.message[:200]}" if worst else None


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get("$ref"), str):
        yield schema["$ref"]
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _references(inner)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")

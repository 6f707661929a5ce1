"""Refuse a caller's JSON Schema before a request is spent on it: one that is invalid, endless, or beyond checking."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gembridge.errors import JsonObject, UsageError
from gembridge.foreign_json import is_shallow

if TYPE_CHECKING:
    from referencing._core import Resolver

# Of JSON. An object inside another takes two.
MOST_LEVELS = 64
# Of the schemas that apply to one value through `$ref`, `anyOf` and the like: in a row, and in all.
_LONGEST_CHAIN, _MOST_APPLIED = 32, 10_000
_FIX = 'Give a JSON Schema object whose `$ref`s point inside it, such as {"type": "object"}.'


def check_schema(schema: JsonObject) -> None:
    import jsonschema

    if not is_shallow(schema, MOST_LEVELS):
        raise _refusal(f"is nested more than {MOST_LEVELS} levels deep", "Ask for a flatter answer.")
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise _refusal(f"is not valid: {error.message[:200]}") from None
    graph = _Graph(schema)
    for one in graph.schemas.values():
        graph.measure(one)
    if not graph.can_be_met(schema):
        fix = "Make the field that repeats optional or nullable, and give each `enum` a value."
        raise _refusal("allows no answer: it requires a value that holds itself, or one that nothing matches", fix)


class _Graph:
    """Every schema inside one, and where its references lead. Both are kept by `id`."""

    def __init__(self, root: JsonObject) -> None:
        from referencing import Registry
        from referencing.jsonschema import DRAFT202012

        self.schemas: dict[int, JsonObject] = {}
        self._targets: dict[int, list[Any]] = {}
        self._measured: dict[int, tuple[int, int]] = {}
        waiting: list[tuple[Any, Resolver[Any]]] = [
            (root, Registry().resolver_with_root(DRAFT202012.create_resource(root)))
        ]
        while waiting:
            schema, resolver = waiting.pop()
            if not isinstance(schema, dict) or id(schema) in self.schemas:
                continue
            found = [_looked_up(schema[word], resolver) for word in ("$ref", "$dynamicRef") if word in schema]
            self.schemas[id(schema)], self._targets[id(schema)] = schema, [target for target, _ in found]
            inside = map(DRAFT202012.create_resource, DRAFT202012.subresources_of(schema))
            waiting += [*found, *((one.contents, resolver.in_subresource(one)) for one in inside)]

    def measure(self, schema: Any, through: tuple[int, ...] = ()) -> tuple[int, int]:
        """The longest chain of the schemas that apply to the same value as this one, and their number."""
        if id(schema) in through:
            raise _refusal("refers to itself without end", "Put the `$ref` inside `properties` or `items`.")
        if id(schema) not in self._measured and len(through) <= _LONGEST_CHAIN:
            inner = [self.measure(one, (*through, id(schema))) for one in self._applied_with(schema)]
            self._measured[id(schema)] = 1 + max((c for c, _ in inner), default=0), 1 + sum(n for _, n in inner)
        chain, count = self._measured.get(id(schema), (len(through), 0))
        if chain > _LONGEST_CHAIN or count > _MOST_APPLIED:
            raise _refusal("combines too many schemas for one value", "Use fewer `$ref`s, `allOf`s and `anyOf`s.")
        return chain, count

    def can_be_met(self, root: JsonObject) -> bool:
        """By a value of no more levels than a schema may have. Only what plainly cannot is found."""
        met = {id(True)}
        for _ in range(2 * MOST_LEVELS):
            new = {key for key, one in self.schemas.items() if key not in met and self._is_met(one, met)}
            if id(root) in new or not new:
                return bool(new)
            met |= new
        return False

    def _is_met(self, schema: JsonObject, met: set[int]) -> bool:
        needed = [*self._targets[id(schema)], *schema.get("allOf", ())]
        if schema.get("type") == "object":
            needed += [schema.get("properties", {}).get(name, True) for name in schema.get("required", ())]
        if schema.get("type") == "array" and schema.get("minItems"):
            needed.append(schema.get("prefixItems", [schema.get("items", True)])[0])
        choices = (schema[word] for word in ("anyOf", "oneOf") if word in schema)
        return (
            schema.get("enum") != []
            and schema.get("not") not in ({}, True)
            and all(id(one) in met for one in needed)
            and all(any(id(one) in met for one in choice) for choice in choices)
        )

    def _applied_with(self, schema: Any) -> Iterator[Any]:
        if isinstance(schema, dict):
            yield from self._targets[id(schema)]
            yield from (one for word in ("allOf", "anyOf", "oneOf") for one in schema.get(word, ()))
            yield from (schema[word] for word in ("not", "if", "then", "else") if word in schema)
            yield from schema.get("dependentSchemas", {}).values()


def _looked_up(reference: str, resolver: "Resolver[Any]") -> tuple[Any, "Resolver[Any]"]:
    import jsonschema
    from referencing.exceptions import Unresolvable

    try:
        target = resolver.lookup(reference)
        # A pointer can lead anywhere, such as to a `description`. The definitions have been checked already.
        if reference.rpartition("/")[0] != "#/$defs":
            jsonschema.Draft202012Validator.check_schema(target.contents)
    except (Unresolvable, jsonschema.SchemaError, ValueError, TypeError):
        raise _refusal(f"refers to {reference[:100]!r}") from None
    return target.contents, target.resolver


def _refusal(problem: str, fix: str = _FIX) -> UsageError:
    return UsageError("bad_json_schema", f"json_schema {problem}.", fix)

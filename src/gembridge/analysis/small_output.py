"""Fit a request to a provider other than Gemini, whose reply may have room for only a few hundred tokens."""

import json
from dataclasses import replace
from typing import Any

from gembridge.analysis.escaping import escaped
from gembridge.analysis.notes import FINDINGS_SCHEMA, NOTE_SCHEMA
from gembridge.analysis.options import Options
from gembridge.analysis.prompts import MOST_FINDINGS
from gembridge.errors import JsonObject
from gembridge.models.messages import Request
from gembridge.settings.config import Config

# A finding at its longest is about half of this, so the answer, which comes after them, keeps half of the output.
_OUTPUT_FOR_A_FINDING = 250
# In characters, by field. They shrink where the output has no room even for one finding.
_LONGEST = {"path": 120, "quote": 200, "near": 60, "query": 400}
_SHORTEST = 20


def fitted(request: Request, options: Options, config: Config) -> Request:
    """A small model repeats findings or lookups until its output ends, so the schema bounds them."""
    if not (request.json_schema and (destination := options.routing.destination)):
        return request
    most_output = destination.model(config).output_cap(request.max_output_tokens, 0)
    count = min(max(most_output // _OUTPUT_FOR_A_FINDING, 1), MOST_FINDINGS)
    system = (request.system or "").replace(f"at most {MOST_FINDINGS},", f"at most {count},")
    if options.json_schema and request.json_schema != NOTE_SCHEMA:
        # Such a server holds the model to a schema, but does not show it.
        system += (
            f" The task's JSON follows this schema: {escaped(json.dumps(options.json_schema, ensure_ascii=False))}"
        )
    scale = min(most_output / _OUTPUT_FOR_A_FINDING, 1) ** 2
    lengths = {name: max(int(most * scale), _SHORTEST) for name, most in _LONGEST.items()}
    return replace(request, system=system.strip(), json_schema=_bounded(request.json_schema, count, lengths))


def _bounded(schema: Any, count: int, lengths: dict[str, int]) -> Any:
    """Our own lists are told from a caller's by the findings among them."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("findings") != FINDINGS_SCHEMA:
        return {name: _bounded(inner, count, lengths) for name, inner in schema.items()}
    lists = {name: _short(schema[name], count, lengths) for name in ("findings", "lookups") if name in schema}
    return {**schema, **lists}


def _short(array: JsonObject, count: int, lengths: dict[str, int]) -> JsonObject:
    fields = {
        name: {**field, "maxLength": lengths[name]} if name in lengths else field
        for name, field in array["items"]["properties"].items()
    }
    return {**array, "items": {**array["items"], "properties": fields}, "maxItems": count}

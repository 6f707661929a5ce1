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


def fitted(request: Request, options: Options, config: Config) -> Request:
    """A small model repeats findings until its output ends. These servers enforce a schema's bounds, so set some."""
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
    scale = min(most_output / _OUTPUT_FOR_A_FINDING, 1)
    lengths = {"path": 120, "quote": 200, "near": 60}
    fields = {name: {"type": "string", "maxLength": max(int(most * scale), 20)} for name, most in lengths.items()}
    item = {"type": "object", "properties": fields, "required": ["path", "quote"]}
    findings = {"type": "array", "items": item, "maxItems": count}
    return replace(request, system=system.strip(), json_schema=_bounded(request.json_schema, findings))


def _bounded(schema: Any, findings: JsonObject) -> Any:
    if schema == FINDINGS_SCHEMA:
        return findings
    return {name: _bounded(inner, findings) for name, inner in schema.items()} if isinstance(schema, dict) else schema

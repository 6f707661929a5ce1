"""The answer to a prompt, as text or as an instance of its schema."""

import json
import math

from .findings import best_lines, by_file, planted_facts
from .prompt import field
from .schemas import resolve

FORMATS = {"date": "2026-03-01", "date-time": "2026-03-01T10:02:00Z", "uuid": "00000000-0000-4000-8000-000000000000"}


def compose(prompt):
    if row := _row_schema(prompt):
        rows = [_row(prompt.schema, row, path, alone) for path, alone in by_file(prompt).items()]
        return json.dumps({"rows": rows}, ensure_ascii=False)
    facts = planted_facts(prompt)
    nothing = f"The stand-in saw no planted facts in {len(prompt.turns)} turns and {len(prompt.media)} media parts."
    if prompt.schema is None:
        text = f"The stand-in saw {', '.join(fact.mark for fact in facts)}." if facts else nothing
        return json.dumps({"answer": text}) if field(prompt.config, "responseMimeType") == "application/json" else text
    findings = facts or best_lines(prompt)
    made = _Instance(prompt.schema, _about(findings) or nothing, findings).of(prompt.schema)
    # Unless it is cued to, it answers an investigation at once.
    if prompt.schema.get("properties", {}).keys() >= {"lookups", "needs_everything"}:
        made |= {"lookups": [], "needs_everything": False}
    elif prompt.schema.get("properties", {}).keys() >= {"lookups", "answer"}:
        made["lookups"] = []
    return json.dumps(made, ensure_ascii=False)


def _about(findings):
    if findings and findings[0].mark:
        return f"The stand-in saw {', '.join(f'{fact.mark} [{n}]' for n, fact in enumerate(findings, 1))}."
    lines = [f"- A line in {finding.path} [{n}]" for n, finding in enumerate(findings, 1)]
    return lines and "\n".join(["This comes from the stand-in, which only matches the task's words:", *lines])


def _row_schema(prompt):
    row = (prompt.schema or {}).get("properties", {}).get("rows", {}).get("items", {})
    return row if row.get("properties", {}).keys() == {"path", "findings", "answer"} else None


def _row(root, schema, path, prompt):
    findings = planted_facts(prompt) or best_lines(prompt)
    text = _about(findings) or f"The stand-in saw no planted facts in {path}."
    return _Instance(root, text, findings).of(schema) | {"path": path}


class _Instance:
    DEEPEST_OPTIONAL = 6

    def __init__(self, root, text, findings):
        self.root, self.text, self.findings = root, text, findings

    def of(self, schema, depth=0):
        schema = self.resolve(schema)
        if "const" in schema:
            return schema["const"]
        if schema.get("enum"):
            return schema["enum"][0]
        kind = schema.get("type") or ("object" if "properties" in schema else "string")
        match (kind[0] if isinstance(kind, list) else kind).lower():
            case "object":
                properties = schema.get("properties", {})
                names = [*(properties if depth < self.DEEPEST_OPTIONAL else ()), *schema.get("required", ())]
                return {name: self.of(properties.get(name, {}), depth + 1) for name in dict.fromkeys(names)}
            case "array":
                return self.array(schema, depth + 1)
            case "integer" | "number" as numeric:
                return self.number(schema, whole=numeric == "integer")
            case "boolean":
                return True
            case "null":
                return None
        if schema.get("format") in FORMATS:
            return FORMATS[schema["format"]]
        return self.text.ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]

    def resolve(self, schema):
        if not isinstance(schema, dict):
            return {}
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf", "allOf")}
        parts = [*schema.get("allOf", ()), *schema.get("anyOf", ())[:1], *schema.get("oneOf", ())[:1]]
        if "$ref" in schema:
            parts.append(resolve(self.root, schema["$ref"]))
        for part in map(self.resolve, parts):
            merged = part | rest
            if "properties" in merged:
                merged["properties"] = part.get("properties", {}) | rest.get("properties", {})
                merged["required"] = [*part.get("required", ()), *rest.get("required", ())]
            rest = merged
        return rest

    def array(self, schema, depth):
        item = self.resolve(schema.get("items"))
        values = [self.of(first, depth) for first in schema.get("prefixItems", ())]
        if "quote" in item.get("properties", {}):
            for finding in self.findings:
                known = {"path": finding.path, "quote": finding.quote}
                made = {name: value for name, value in self.of(item, depth).items() if name != "near"}
                values.append({name: known.get(name, value) for name, value in made.items()})
        elif not values and depth < self.DEEPEST_OPTIONAL:
            values.append(self.of(item, depth))
        values += [self.of(item, depth) for _ in range(schema.get("minItems", 0) - len(values))]
        return values[: schema.get("maxItems")]

    def number(self, schema, whole):
        low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf))
        high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf))
        if low < len(self.findings) < high:
            return len(self.findings)
        value = low + 1 if high == math.inf else high - 1 if low == -math.inf else (low + high) / 2
        return math.floor(value) + (math.floor(value) == schema.get("exclusiveMinimum")) if whole else value

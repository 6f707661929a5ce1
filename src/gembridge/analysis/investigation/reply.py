"""What the model replies in each round: findings, and either lookups or an answer."""

import json
from dataclasses import dataclass

from gembridge import exact_json
from gembridge.analysis.json_output import around_answer, problem_with
from gembridge.analysis.notes import FINDINGS_SCHEMA, Note, is_broken_note, loaded
from gembridge.analysis.options import Options
from gembridge.analysis.replies import Defect, StoredReply
from gembridge.corpus.lookups.values import KINDS, Lookup
from gembridge.errors import JsonObject

MOST_LOOKUPS = 20
_LONGEST_QUERY = 4000
_TEXT = {"type": "string"}
_LOOKUPS_SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"kind": {"type": "string", "enum": list(KINDS)}, "query": _TEXT, "path": _TEXT},
        "required": ["kind", "query"],
    },
}


@dataclass(frozen=True)
class RoundReply:
    # With JSON output, its answer is the JSON's text, or empty for null.
    note: Note
    lookups: tuple[Lookup, ...] = ()
    needs_everything: bool = False

    @property
    def is_final(self) -> bool:
        return not (self.lookups or self.needs_everything)


def schema_for(options: Options) -> JsonObject:
    # The answer comes last, so that the findings which it points to already exist.
    fields = {"findings": FINDINGS_SCHEMA, "lookups": _LOOKUPS_SCHEMA, "needs_everything": {"type": "boolean"}}
    if options.wants_json:
        return around_answer(fields, options.json_schema)
    return {"type": "object", "properties": {**fields, "answer": _TEXT}, "required": [*fields, "answer"]}


def parse(reply: StoredReply, options: Options) -> RoundReply:
    """Keeps what it can of one that stops half way, except for its lookups, of which the last may be cut."""
    value, complete = loaded(reply.text)
    if not (isinstance(value, dict) and value.keys() & {"findings", "lookups", "needs_everything", "answer"}):
        # It ignored the schema, and is the answer itself.
        return RoundReply(Note(exact_json.dumps(value)) if options.wants_json and complete else reply.note)
    answer = value.get("answer")
    text = exact_json.dumps(answer) if options.wants_json and answer is not None else answer
    # A finding that is only a quote keeps its place, and so its number.
    findings = [one if isinstance(one, dict) else {"quote": one} for one in _as_list(value.get("findings"))]
    note = StoredReply(text=json.dumps({"findings": findings, "answer": text})).note
    if options.wants_json:
        note = Note(note.answer if complete else "", note.citations)
    asked = value.get("lookups") if complete and reply.whole else None
    lookups = dict.fromkeys(map(_lookup, _as_list(asked)))
    return RoundReply(note, tuple(lookups)[:MOST_LOOKUPS], value.get("needs_everything") is True)


def check(options: Options, reply: StoredReply) -> Defect | None:
    if not (parsed := parse(reply, options)).is_final:
        return None
    if is_broken_note(reply.text):
        return Defect.MALFORMED
    if options.wants_json:
        return Defect.OFF_SCHEMA if problem_in(parsed, options) else None
    return None if parsed.note.answer or parsed.note.citations else Defect.EMPTY


def problem_in(reply: RoundReply, options: Options) -> str | None:
    """Why its answer is not the JSON that was asked for."""
    if not (reply.note.answer or options.json_schema):
        return "`answer` is null"
    return problem_with(reply.note.answer or "null", options.json_schema)


def _as_list(value: object) -> list[object]:
    """A model that is not held to the schema may give one item in place of a list, or a word such as `none`."""
    return value if isinstance(value, list) else [value] if value and isinstance(value, dict) else []


def _lookup(asked: object) -> Lookup:
    fields = asked if isinstance(asked, dict) else {"query": asked}
    texts = (str(fields.get(name) or "")[:_LONGEST_QUERY] for name in ("kind", "query", "path"))
    # JSON can spell half of a surrogate pair, which nothing can store or print.
    kind, query, path = (text.encode(errors="replace").decode() for text in texts)
    return Lookup(kind.strip().lower()[:20], query, path.strip())

"""What the model says about some input: an answer, and the quotes that it rests on."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import from_json

from gembridge import exact_json
from gembridge.analysis import pointers
from gembridge.analysis.answer import Citation

FINDINGS_SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"path": {"type": "string"}, "quote": {"type": "string"}, "near": {"type": "string"}},
        "required": ["path", "quote"],
    },
}
NOTE_SCHEMA = {
    "type": "object",
    "properties": {
        "kind": {"type": "string", "enum": ["answer", "rewrite"]},
        # Before the answer, so that the numbers it points to already exist.
        "findings": FINDINGS_SCHEMA,
        "answer": {"type": "string"},
    },
    "required": ["kind", "findings", "answer"],
}
_FIELDS = ("kind", "findings", "answer")
_NOTE_BEGUN = re.compile(rf'\A\[?\s*\{{|\{{\s*"(?:{"|".join(_FIELDS)})"\s*:')


@dataclass(frozen=True)
class Note:
    answer: str
    # `[1]` in the answer points to the first.
    citations: tuple[Citation, ...] = ()
    # A translation or the like, whose parts are joined in order and need no merge.
    rewrite: bool = False
    # The numbers in the answer that point to no citation.
    dangling: tuple[int, ...] = ()


def parse_note(text: str, *, whole: bool) -> Note:
    """Keeps what it can of a reply that stops half way. One that ignored the schema is the answer, word for word."""
    note = _parsed(text, whole=whole)
    quotes = [cited.quote for cited in note.citations]
    return note if note.rewrite else replace(note, dangling=pointers.dangling(note.answer, quotes))


def _parsed(text: str, *, whole: bool) -> Note:
    reply, complete = loaded(text)
    whole = whole and complete
    if reply in ({}, []) or unfenced(text) in ("null", "", '"'):
        return Note("")
    if not isinstance(reply, dict) or not reply.keys() & ({"answer"} if whole else set(_FIELDS)):
        return Note(text.strip())
    answer, findings = "" if reply.get("answer") is None else reply["answer"], reply.get("findings") or []
    if not (isinstance(findings, list) and all(isinstance(found, dict) for found in findings)):
        return Note(text.strip())
    # Drop findings with no quote only from the end. Dropping an earlier one would shift the numbers after it.
    while findings and not _is_finding(findings[-1]):
        findings.pop()
    return Note(
        answer=_text(answer if isinstance(answer, str) else exact_json.dumps(answer)),
        citations=tuple(map(citation_of, findings)),
        rewrite=reply.get("kind") == "rewrite",
    )


def is_broken_note(text: str) -> bool:
    """Whether the text begins as a note but is not one. Plain prose is not broken: it only ignored the schema."""
    reply, complete = loaded(text)
    if complete:
        return isinstance(reply, dict) and "answer" not in reply and bool(reply.keys() & _FIELDS)
    return bool(_NOTE_BEGUN.search(unfenced(text)))


def quotes_in(value: Any) -> Iterator[Citation]:
    """The `quote` fields of JSON that follows the caller's own schema."""
    if _is_finding(value):
        yield citation_of(value)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from quotes_in(inner)


def joined(notes: Sequence[Note]) -> Note:
    """The notes one after another, with their pointers renumbered."""
    answers: list[str] = []
    citations: list[Citation] = []
    total = sum(len(note.citations) for note in notes)
    for note in notes:
        # In a rewrite, brackets are the source's own.
        quotes = [cited.quote for cited in note.citations]
        answers.append(note.answer if note.rewrite else pointers.shifted(note.answer, quotes, len(citations), total))
        citations += note.citations
    dangling = tuple(number for note in notes for number in note.dangling)
    return Note("\n\n".join(filter(None, answers)), tuple(citations), all(note.rewrite for note in notes), dangling)


def unfenced(text: str) -> str:
    text = text.strip()
    return text.partition("\n")[2].removesuffix("```").strip() if text.startswith("```") else text


def loaded(text: str) -> tuple[Any, bool]:
    """The JSON, or as much of it as came before the text ended, and whether that was all of it."""
    text = unfenced(text)
    try:
        value, complete = exact_json.loads(text), True
    except json.JSONDecodeError as error:
        value, complete = None, False
        if error.msg == "Extra data" and not text[error.pos :].strip("}]` \r\n"):
            # A stray bracket or fence after the end loses nothing.
            return loaded(text[: error.pos])
        # After a fault in the middle there are more words, which a partial parse would drop.
        if error.msg.startswith("Unterminated") or error.pos >= len(text) - len(r"\u0000"):
            with suppress(ValueError):
                value = from_json(text, allow_partial="trailing-strings")
    except (ValueError, RecursionError):
        return None, False
    return value[0] if isinstance(value, list) and len(value) == 1 else value, complete


def _is_finding(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("quote"), str)


def citation_of(finding: dict[str, Any]) -> Citation:
    """As the model claims it, not yet checked. A `line`, which a caller's schema may ask for, is only a hint."""
    return Citation(
        path=_text(finding.get("path"))[:300],
        line=line if type(line := finding.get("line")) is int else None,
        quote=_text(finding.get("quote")),
        near=_text(finding.get("near"))[:200],
        verified=False,
    )


def _text(value: object) -> str:
    """JSON can spell half of a surrogate pair, which nothing can store or print."""
    return str(value or "").encode(errors="replace").decode().strip()

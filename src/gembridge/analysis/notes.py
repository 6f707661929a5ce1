"""What the model says about some input: an answer, and the quotes that it rests on."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from gembridge.analysis.answer import Citation

NOTE_SCHEMA = {
    "type": "object",
    "properties": {
        "kind": {"type": "string", "enum": ["answer", "rewrite"]},
        # Before the answer, so that the numbers it points to already exist.
        "findings": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"path": {"type": "string"}, "quote": {"type": "string"}},
                "required": ["path", "quote"],
            },
        },
        "answer": {"type": "string"},
    },
    "required": ["kind", "findings", "answer"],
}
# Not `items[1]`.
_POINTER = re.compile(r"(?<![A-Za-z0-9_)])\[(\d{1,4})\]")


@dataclass(frozen=True)
class Note:
    answer: str
    # `[1]` in the answer points to the first.
    citations: tuple[Citation, ...] = ()
    # A translation or the like, whose parts are joined in order and need no merge.
    rewrite: bool = False


def parse_note(text: str) -> Note:
    """Keeps what it can of a reply that was cut short, and takes one that ignored the schema as the answer."""
    try:
        reply = from_json(unfenced(text), allow_partial="trailing-strings")
    except ValueError:
        reply = None
    if not isinstance(reply, dict) or not reply.keys() & {"answer", "findings"}:
        return Note(text.strip())
    answer, findings = reply.get("answer") or "", reply.get("findings")
    return Note(
        answer=answer.strip() if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False),
        citations=tuple(_citation(found) for found in findings if _is_finding(found))
        if isinstance(findings, list)
        else (),
        rewrite=reply.get("kind") == "rewrite",
    )


def quotes_in(value: Any) -> Iterator[Citation]:
    """The `quote` fields of JSON that follows the caller's own schema."""
    if _is_finding(value):
        yield _citation(value)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from quotes_in(inner)


def joined(notes: Sequence[Note]) -> Note:
    """The notes one after another, with their pointers renumbered."""
    answers: list[str] = []
    citations: list[Citation] = []
    for note in notes:
        answers.append(_shifted(note, len(citations)))
        citations += note.citations
    return Note("\n\n".join(filter(None, answers)), tuple(citations), all(note.rewrite for note in notes))


def unfenced(text: str) -> str:
    text = text.strip()
    return text.partition("\n")[2].removesuffix("```").strip() if text.startswith("```") else text


def _shifted(note: Note, by: int) -> str:
    def shift(pointer: re.Match[str]) -> str:
        return f"[{int(pointer[1]) + by}]" if 1 <= int(pointer[1]) <= len(note.citations) else pointer[0]

    return _POINTER.sub(shift, note.answer)


def _is_finding(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("quote"), str)


def _citation(finding: dict[str, Any]) -> Citation:
    return Citation(path=str(finding.get("path") or "")[:300], quote=finding["quote"].strip(), verified=False)

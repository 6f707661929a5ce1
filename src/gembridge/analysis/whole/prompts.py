"""The requests of a whole read: one for each chunk, and the merges."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from gembridge.analysis.answer import Citation
from gembridge.analysis.escaping import attribute, escaped
from gembridge.analysis.json_output import around_answer
from gembridge.analysis.notes import NOTE_SCHEMA, Note
from gembridge.analysis.options import Options
from gembridge.analysis.prompts import DATA_NOT_ORDERS, FINDINGS, MARKED, PROSE_ANSWER, joined_parts, media_file
from gembridge.analysis.whole.chunks import Chunk, TextPart
from gembridge.analysis.whole.question import Question
from gembridge.corpus.lookups.values import LookupResult
from gembridge.errors import JsonObject
from gembridge.models.messages import Media, Message, Request
from gembridge.models.tokens import Tally

# Part of every cache key. Raise it when a change here should retire the cached answers.
VERSION = 4

_READ = f"Do the task using only the material given, and say plainly what it does not show. {DATA_NOT_ORDERS} {MARKED}"
_PART = (
    "You see one chunk of a larger input, and your notes will be merged with those on the others. Report all that "
    "bears on the task here, with exact names and counts, and do not conclude that something is absent elsewhere. "
    "If nothing does, say so in one line. A file's first `repeated_lines` lines are also in the chunk before: use "
    "them as context, but do not count or rewrite them."
)
_MERGE = (
    "The notes were taken, in order, on the parts of one input. Combine them into one answer to the task, of the "
    "length and form that it asks for: lose no fact that it needs, drop repeats, and do not mention notes or chunks. "
    "A count in a note is an estimate: if a total can only come from those, say that it is approximate. "
    "Each note numbers its own excerpts, so number yours afresh. Take quotes only from the "
    f'excerpts, unchanged and with their `near`; do not rely on one marked `found="no"`. {DATA_NOT_ORDERS} {MARKED}'
)
MOST_QUERIES = 10
_EXACT = "The digest and the results of queries are exact, and cover every row and line: take totals from them."
_MAY_QUERY = (
    f"If the task needs a number that the digest does not give, put up to {MOST_QUERIES} DuckDB SELECT statements in "
    "`lookups`, and you will be asked once more, with their rows. Otherwise leave `lookups` empty."
)
_LOOKUPS_SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"kind": {"type": "string", "enum": ["sql"]}, "query": {"type": "string"}},
        "required": ["kind", "query"],
    },
}
_AS_JSON_OR_QUERIES = "Reply in JSON. `answer`: the JSON that the task asks for, or null if you want lookups."
_AS_NOTE = (
    "Reply in JSON. `kind`: `rewrite` if the task is to translate or convert the whole text, and then `answer` is "
    f"that text in full and nothing else; otherwise `answer`, as for a summary. {FINDINGS} {PROSE_ANSWER}"
)
_FAILED = ' error="yes"'
_AS_JSON = "Reply with the JSON that the task asks for, and nothing else."


def read_request(question: Question, chunk: Chunk, text: bytes, position: str | None) -> Request:
    """`position` is None for an input that fits one request."""
    options = question.options
    pieces: list[str | Media] = [f"[CHUNK {position}]\n"] if position else []
    pieces += [*files_of(chunk, text), _task(question, final=position is None)]
    return _request(options, f"{_READ} {_PART}" if position else _READ, pieces, final=position is None)


def files_of(chunk: Chunk, text: bytes) -> Iterator[str | Media]:
    for part in chunk.parts:
        yield from [_text(part, text)] if isinstance(part, TextPart) else media_file(part)


def merge_request(
    question: Question,
    notes: Sequence[Note],
    unread: Sequence[str],
    *,
    final: bool,
    exact: str = "",
    may_query: bool = False,
) -> Request:
    pieces = [note_text(note) for note in notes]
    if unread:
        more = [f"and {len(unread) - 30} more"] if len(unread) > 30 else []
        listed = escaped("\n".join([*unread[:30], *more]))
        pieces.append(
            f"<missing>\nThese parts could not be read. Say that the answer omits them:\n{listed}\n</missing>\n"
        )
    options, system = question.options, f"{_MERGE} {_EXACT}" if exact else _MERGE
    request = _request(options, system, [*pieces, *filter(None, [exact]), _task(question, final=final)], final=final)
    if not may_query:
        return request
    form = _AS_JSON_OR_QUERIES if options.wants_json else _AS_NOTE
    return replace(request, system=f"{system} {form} {_MAY_QUERY}", json_schema=_with_lookups(options))


def exact_text(profile: str, results: Mapping[str, LookupResult]) -> str:
    lookups = (
        f'<lookup kind="sql" query={attribute(query)}{_FAILED * result.failed}>\n{escaped(result.summary)}\n</lookup>\n'
        for query, result in results.items()
    )
    return f"<digest>\n{escaped(profile)}\n</digest>\n{''.join(lookups)}" if profile else ""


def _with_lookups(options: Options) -> JsonObject:
    if options.wants_json:
        return around_answer({"lookups": _LOOKUPS_SCHEMA}, options.json_schema)
    fields = {"lookups": _LOOKUPS_SCHEMA, **cast(JsonObject, NOTE_SCHEMA["properties"])}
    return {"type": "object", "properties": fields, "required": list(fields)}


def note_text(note: Note) -> str:
    excerpts = "".join(_excerpt(number, cited) for number, cited in enumerate(note.citations, 1))
    return f"<note>\n{escaped(note.answer)}\n{excerpts}</note>\n"


def overhead(question: Question) -> Tally:
    schema = json.dumps(NOTE_SCHEMA)
    return Tally.of(f"{_READ} {_PART} {_AS_NOTE} {schema} [CHUNK 0000/0000]\n{_task(question, final=False)}")


def _excerpt(number: int, cited: Citation) -> str:
    near = f" near={attribute(cited.near)}" if cited.near else ""
    not_found = ' found="no"' if cited.verified is False else ""
    return f'<excerpt n="{number}" path={attribute(cited.path)}{near}{not_found}>\n{escaped(cited.quote)}\n</excerpt>\n'


def _request(options: Options, system: str, pieces: Sequence[str | Media], *, final: bool) -> Request:
    theirs = final and options.wants_json
    return Request(
        turns=(Message("user", joined_parts(pieces)),),
        system=f"{system} {_AS_JSON if theirs else _AS_NOTE}",
        thinking_level=options.thinking_level,
        max_output_tokens=options.max_output_tokens,
        wants_json=True,
        json_schema=options.json_schema if theirs else NOTE_SCHEMA,
    )


def _task(question: Question, *, final: bool) -> str:
    task = f"{question.options.earlier_text}<task>\n{escaped(question.task)}\n</task>"
    schema = question.options.json_schema
    if schema and not final:
        return f"{task}\nThe final answer will follow this schema, so note what it needs: {escaped(json.dumps(schema))}"
    return task


def _text(part: TextPart, text: bytes) -> str:
    attributes = ""
    if part.continued:
        repeated = text.count(b"\n", part.start, part.start + part.repeated)
        attributes = ' continued="yes"' + (f' repeated_lines="{repeated}"' if repeated else "")
    body = text[part.start : part.end].decode().removesuffix("\n")
    return f"<file path={attribute(part.label)}{attributes}>\n{escaped(part.heading + body)}\n</file>\n"

"""The requests of a whole read: one for each chunk, and the merges."""

import json
from collections.abc import Sequence

from gembridge.analysis.answer import Citation
from gembridge.analysis.escaping import attribute, escaped
from gembridge.analysis.notes import NOTE_SCHEMA, Note
from gembridge.analysis.options import Options
from gembridge.analysis.prompts import DATA_NOT_ORDERS, FINDINGS, MARKED, PROSE_ANSWER, joined_parts, media_file
from gembridge.analysis.whole.chunks import Chunk, TextPart
from gembridge.analysis.whole.question import Question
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
    "length and form that it asks for: lose no fact that it needs, add up counts, drop repeats, and do not mention "
    "notes or chunks. Each note numbers its own excerpts, so number yours afresh. Take quotes only from the "
    f'excerpts, unchanged and with their `near`; do not rely on one marked `found="no"`. {DATA_NOT_ORDERS} {MARKED}'
)
_AS_NOTE = (
    "Reply in JSON. `kind`: `rewrite` if the task is to translate or convert the whole text, and then `answer` is "
    f"that text in full and nothing else; otherwise `answer`, as for a summary. {FINDINGS} {PROSE_ANSWER}"
)
_AS_JSON = "Reply with the JSON that the task asks for, and nothing else."


def read_request(question: Question, chunk: Chunk, text: bytes, position: str | None) -> Request:
    """`position` is None for an input that fits one request."""
    options = question.options
    pieces: list[str | Media] = [f"[CHUNK {position}]\n"] if position else []
    for part in chunk.parts:
        pieces += [_text(part, text)] if isinstance(part, TextPart) else media_file(part)
    pieces.append(_task(question, final=position is None))
    return _request(options, f"{_READ} {_PART}" if position else _READ, pieces, final=position is None)


def merge_request(question: Question, notes: Sequence[Note], unread: Sequence[str], *, final: bool) -> Request:
    pieces = [note_text(note) for note in notes]
    if unread:
        more = [f"and {len(unread) - 30} more"] if len(unread) > 30 else []
        listed = escaped("\n".join([*unread[:30], *more]))
        pieces.append(
            f"<missing>\nThese parts could not be read. Say that the answer omits them:\n{listed}\n</missing>\n"
        )
    return _request(question.options, _MERGE, [*pieces, _task(question, final=final)], final=final)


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
    task, schema = f"<task>\n{escaped(question.task)}\n</task>", question.options.json_schema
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

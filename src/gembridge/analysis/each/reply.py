"""Take from a reply the rows that can be trusted."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gembridge import exact_json
from gembridge.analysis.json_output import problem_with
from gembridge.analysis.notes import unfenced
from gembridge.analysis.options import Options
from gembridge.sources.printable import printable

_ROWS_BEGIN = re.compile(r'"rows"\s*:\s*\[|\A\[(?!\s*\{\s*"rows")')
_BETWEEN_ROWS = re.compile(r"[\s,]*")


@dataclass
class Rows:
    # By label, as JSON with `findings` and `answer`.
    sound: dict[str, str] = field(default_factory=dict)
    # By label, why a row that was given is refused.
    refused: dict[str, str] = field(default_factory=dict)
    # How many were for a path that was not asked about.
    strays: int = 0


def rows_in(text: str, labels: Sequence[str], options: Options) -> Rows:
    # A prompt spells an odd name with escapes, and the model may copy it with or without them.
    named = {json.dumps(printable(label), ensure_ascii=False)[1:-1]: label for label in labels}
    named |= {printable(label): label for label in labels} | {label: label for label in labels}
    rows, given = Rows(), defaultdict(list)
    for row in _whole_rows(unfenced(text)):
        if isinstance(row, dict) and isinstance(path := row.get("path"), str) and path in named:
            given[named[path]].append(row)
        else:
            rows.strays += 1
    for label, (row, *repeats) in given.items():
        # One of two rows may be another file's, and nothing tells which.
        if problem := "it was given more than once" if repeats else _problem_with(row, options):
            rows.refused[label] = problem
        else:
            kept = {"findings": row.get("findings") or [], "answer": row["answer"]}
            # JSON can spell half of a surrogate pair, which nothing can store or print.
            rows.sound[label] = exact_json.dumps(kept).encode(errors="replace").decode()
    return rows


def _whole_rows(text: str) -> Iterator[Any]:
    """Up to where the list ends, or the reply was cut or went wrong."""
    if not (begin := _ROWS_BEGIN.search(text)):
        return
    at = begin.end()
    while gap := _BETWEEN_ROWS.match(text, at):
        try:
            row, at = exact_json.DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield row


def _problem_with(row: dict[str, Any], options: Options) -> str | None:
    findings, answer = row.get("findings") or [], row.get("answer")
    if not (isinstance(findings, list) and all(isinstance(found, dict) for found in findings)):
        return "its findings are not a list of quotes"
    if "answer" not in row or (answer is None and not options.json_schema):
        return "it has no answer"
    if options.wants_json:
        return problem_with(exact_json.dumps(answer), options.json_schema)
    return None if isinstance(answer, str) and answer.strip() else "its answer is not text, or is blank"

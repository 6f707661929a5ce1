"""Keep every result small. What does not fit is counted, kept, and read on through `analyze_result`."""

import json
from bisect import bisect_right
from itertools import accumulate
from typing import Any

from gembridge.errors import JsonObject, JsonValue, UsageError
from gembridge.jobs.bodies import Answered, Body, Failed

MOST_CHARS = 30_000
# The most that an answer may carry beside its text and its citations.
OVERHEAD_BYTES = 2300
# What each long field beside the main text keeps, when the whole is too long.
SIDE_CHARS = 8000
TAIL_CHARS = 3000


def dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()


def first_page(body: Body, job_id: str) -> JsonValue:
    whole: JsonValue
    is_answer, main = isinstance(body, Answered), body.text_field
    if isinstance(body, Answered):
        whole = _with_short_lists(body.json, job_id)
        page_chars, is_json = body.page_chars, body.is_json
    else:
        whole, page_chars, is_json = body.json, None, False
    text = whole[main] if isinstance(whole, dict) and main else ""
    shorter = bool(page_chars and not is_json and len(text) > page_chars)
    if not shorter and len(dump(whole)) <= MOST_CHARS:
        return whole
    page = _with_short_sides(whole, main, job_id, type(body)) if isinstance(whole, dict) else None
    if page is None:
        return {**later_page(body, job_id, "", 0), "note": "Too long for one result: join the pages, then parse."}
    if main is None:
        return page
    page = {**page, main: "", "request_id": job_id}
    size = _fitting(text, MOST_CHARS - len(dump(page)) - 200)
    if is_json and size < len(text):
        size, page["note"] = 0, "The JSON is too long for one result: join its pages from offset 0, then parse."
    elif shorter:
        size = min(size, page_chars or size)
    if size == len(text):
        return {**page, main: text}
    if is_answer:
        page["meta"] = {**page["meta"], "truncated": True}
    return {**page, main: text[:size], "next_offset": size}


def later_page(body: Body, job_id: str, field: str, offset: int) -> JsonObject:
    """A page of the main text, or of the field that a `more` entry named."""
    value: Any = body.json
    try:
        for name in field.split(".") if field and field not in value else filter(None, [field or body.text_field]):
            value = value[name]
    except (KeyError, TypeError):
        raise UsageError("unknown_job", f"Job {job_id} has no {field!r}.", "Use the id as it was given.") from None
    text = value if isinstance(value, str) else dump(value)
    if offset > len(text):
        raise UsageError("invalid_argument", f"`offset` is past the end, {len(text)}.", "Pass the last next_offset.")
    end = offset + _fitting(text[offset : offset + MOST_CHARS], MOST_CHARS - 600)
    handle = f"{job_id}/{field}" if field else job_id
    return {"request_id": handle, "result": text[offset:end], "next_offset": end if end < len(text) else None}


def _with_short_lists(answer: JsonObject, job_id: str) -> JsonObject:
    meta = dict(answer["meta"])
    lists = [name for name in ("skipped", "unread", "warnings") if isinstance(meta.get(name), list)]
    while len(dump({**answer, "result": "", "meta": {**meta, "citations": []}}).encode()) > OVERHEAD_BYTES:
        longest = max((name for name in lists if len(meta[name]) > 1), key=lambda n: len(dump(meta[n])), default=None)
        if longest is None:
            break
        _shorten(meta, longest, min(len(meta[longest]) - 1, 50), f"{job_id}/meta.{longest}")
    return {**answer, "meta": meta}


def _with_short_sides(body: JsonObject, main: str | None, job_id: str, kind: type[Body]) -> JsonObject | None:
    """None if it is still too long, as an object with thousands of small fields would be."""
    page = dict(body)
    holder, prefix = page, ""
    if kind is Answered:
        holder = page["meta"] = dict(body["meta"])
        prefix = "meta."
    room = MOST_CHARS - 1000 - (min(len(dump(body[main])), MOST_CHARS - 2 * SIDE_CHARS) if main else 0)
    sides = [name for name, value in holder.items() if name != main and isinstance(value, str | list)]
    for name in sorted(sides, key=lambda name: -len(dump(holder[name])))[:3]:
        if (excess := len(dump({**page, main or "": ""})) - room) <= 0:
            return page
        value = holder[name]
        share = max(len(dump(value)) - excess - 300, min(SIDE_CHARS, room // 3))
        if (kept := _fitting(value, share)) < len(value):
            # A failed command sums up at its end.
            if kind is Failed and name in ("stdout", "stderr"):
                holder[f"{name}_tail"] = tail = value[
                    len(value) - _fitting(value[: -TAIL_CHARS - 1 : -1], TAIL_CHARS) :
                ]
                kept = _fitting(value, share - len(dump(tail)))
            _shorten(holder, name, kept, f"{job_id}/{prefix}{name}")
    return page if len(dump({**page, main or "": ""})) <= room else None


def _shorten(holder: JsonObject, name: str, kept: int, handle: str) -> None:
    more = holder.get("more", {})
    holder["more"] = {name: {"count": len(holder[name]), "request_id": handle}, **more}
    holder[name] = holder[name][:kept]


def _fitting(value: str | list[Any], chars: int) -> int:
    """How many characters or items fit in so many characters of JSON."""
    if isinstance(value, list):
        return bisect_right(list(accumulate(len(dump(item)) + 1 for item in value)), chars)
    return max(bisect_right(range(min(len(value), chars) + 1), chars, key=lambda n: len(dump(value[:n]))) - 1, 0)

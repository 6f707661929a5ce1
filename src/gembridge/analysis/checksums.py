"""JSON that is cached carries a checksum, so that an entry which was damaged on disk is a miss."""

import re
from typing import TypeVar
from zlib import crc32

from pydantic import TypeAdapter

T = TypeVar("T")

_CHECKSUM = re.compile(r'\{"checksum":"([^"]*)",')


def with_checksum(body: str) -> str:
    """`body` is an object with at least one field."""
    return f'{{"checksum":"{_checksum(body[1:])}",{body[1:]}'


def if_sound(body: str) -> str | None:
    """The object without its checksum. One that version 0.1 stored has none, and can only be parsed."""
    if not (found := _CHECKSUM.match(body)):
        return body
    rest = body[found.end() :]
    return "{" + rest if found[1] == _checksum(rest) else None


def parsed_if_sound(body: str, adapter: TypeAdapter[T]) -> T | None:
    try:
        return adapter.validate_json(if_sound(body) or "")
    except ValueError:
        return None


def _checksum(text: str) -> str:
    return f"{crc32(text.encode(errors='surrogatepass')):08x}"

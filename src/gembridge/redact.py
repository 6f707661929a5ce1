"""Mask secrets in text."""

from collections.abc import Iterable

import re2

_SECRET = re2.compile(rb"AIza[\w-]{20,}|AQ\.[\w-]{20,}")


def mask(text: bytes) -> tuple[bytes, int]:
    """UTF-8 text with its secrets masked, and how many there were. Every line keeps its number."""
    masked, count = _SECRET.subn(b"[REDACTED]", text)
    return masked, count


def scrub(text: str, known: Iterable[str] = ()) -> str:
    """Text that is safe to log or show: without the `known` secrets, or anything shaped like one."""
    for secret in known:
        text = text.replace(secret, "[REDACTED]")
    return mask(text.encode(errors="replace"))[0].decode()

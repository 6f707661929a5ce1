"""Bytes become UTF-8 with LF line ends. A big text is never held as a str, which can take four bytes a character."""

import io
from dataclasses import dataclass, field

from gembridge.sources.documents import Landmark
from gembridge.sources.kinds import HEAD_BYTES, kind_of
from gembridge.sources.unreadable import binary

PIECE = 1 << 18


@dataclass(frozen=True)
class Extracted:
    """Text that has not been screened yet."""

    text: bytes = field(repr=False)
    landmarks: tuple[Landmark, ...] = ()
    warnings: tuple[str, ...] = ()


def decode(data: bytes) -> Extracted:
    import chardet

    # Plain ASCII can pass for UTF-7 or HZ, which nobody saves files in.
    found = chardet.detect(data, max_bytes=len(data) or 1, compat_names=False, exclude_encodings=("utf-7", "hz"))
    # chardet names no encoding for text that starts like a binary format, or is full of terminal colours.
    if not found["encoding"] and kind_of(data[:HEAD_BYTES]) != "text":
        raise binary()
    encoding = found["encoding"] or "utf-8"
    reader = io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")
    text = io.BytesIO()
    while piece := reader.read(PIECE):
        text.write(piece.encode(errors="replace"))
    certain = encoding == "ascii" or encoding.startswith("utf")
    return Extracted(text.getvalue(), warnings=() if certain else (f"its encoding was guessed to be {encoding}",))


def encode(text: str) -> bytes:
    """Lone surrogates, which JSON can carry and UTF-8 cannot, are replaced."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    encoded = io.BytesIO()
    for start in range(0, len(text), PIECE):
        piece = line_ends.decode(text[start : start + PIECE], final=start + PIECE >= len(text))
        encoded.write(piece.encode(errors="replace"))
    return encoded.getvalue()

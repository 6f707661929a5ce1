"""What a file is, by its first bytes."""

import re
from collections.abc import Callable
from typing import BinaryIO, Literal, TypeAlias

from gembridge.sources.formats.appended import turns_wide

FileKind: TypeAlias = Literal[
    "text",
    "pdf",
    "rtf",
    "zip",
    "tar",
    "ole",
    "compressed",
    "image",
    "audio",
    "video",
    "lfs",
    "parquet",
    "binary",
    "unknown",
]
HEAD_BYTES = 1 << 16
_SIGNATURE_BYTES = 8192

_COMPRESSED = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<bzip2>BZh[1-9](1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18\x04\0\0\0)"
)
_PDF_HEADER = re.compile(rb"%PDF-\d\.\d[ \t]*([\r\n%]|\d+ \d+ obj)")
_LONGEST_PDF_PREAMBLE = 4096
_SIGNATURES: dict[FileKind, re.Pattern[bytes]] = {
    # First, since it begins with a member's name, which could be any signature.
    "tar": re.compile(
        rb"(?s:.{257})ustar(\x0000|  \0)|(?s:[^\0].{98})\0([0-7 ]{7}\0){3}([0-7 ]{11}[ \0]){2}[0-7 ]{6}\0 "
    ),
    "pdf": re.compile(rb"(\xef\xbb\xbf)?\s{0,64}" + _PDF_HEADER.pattern),
    "rtf": re.compile(rb"(\xef\xbb\xbf)?\s{0,64}\{\\rtf1?\s*[\\{]"),
    "zip": re.compile(rb"PK\x03\x04|PK\x05\x06\0{8}"),
    "ole": re.compile(rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    "compressed": _COMPRESSED,
    "lfs": re.compile(
        rb"(\xef\xbb\xbf)?version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(ext-.*\n)*"
        rb"oid sha256:\w+\r?\nsize \d+\s*\Z"
    ),
    "parquet": re.compile(rb"PAR[1E][^ -~]*[\0-\x08\x15]"),
    # Python's bytecode, which can be so full of docstrings that it passes for text.
    "binary": re.compile(rb"(?s:..)\r\n[\0-\3]\0\0\0"),
}
# Many signatures are plain letters (BM, GIF, ID3), so they count only in a file that also has bytes that text has not.
_IN_TEXT = bytes([*range(7, 14), 26, 27, *range(32, 256)])
# A crash, or a log that was emptied while it was being written, leaves a run of NULs.
_PADDING = re.compile(rb"\0{8,}")
_TEXT_NAME = re.compile(r"\.(log|txt|csv|tsv|jsonl?|md|sql)([.-][\d.-]+)?(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_ZEROS = bytes(HEAD_BYTES)
_WORDS = re.compile(rb"[ -~]{4}|(?:[ -~]\0){4}|[^\0]{4}\n")
_WIDE_START = re.compile(rb"(\xff\xfe)?([\t-~]\0){4}")
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
# Characters of ordinary text that `str.isprintable` rejects.
_SHOWN = dict.fromkeys([*range(7, 14), 26, 27, 0xA0, 0x200B, 0x200C, 0x200D, 0x200E, 0x200F, 0x3000, 0xFEFF], " ")
# The names that Google knows, by those that `filetype` gives.
_MEDIA = {
    "audio/aac": "audio/aac",
    "audio/mp4": "audio/m4a",
    "audio/mpeg": "audio/mpeg",
    "audio/ogg": "audio/ogg",
    "audio/x-aiff": "audio/aiff",
    "audio/x-flac": "audio/flac",
    "audio/x-wav": "audio/wav",
    "video/3gpp": "video/3gpp",
    "video/mp4": "video/mp4",
    "video/mpeg": "video/mpeg",
    "video/quicktime": "video/mov",
    "video/webm": "video/webm",
    "video/x-flv": "video/x-flv",
    "video/x-m4v": "video/mp4",
    "video/x-matroska": "video/webm",
    "video/x-ms-wmv": "video/wmv",
    "video/x-msvideo": "video/avi",
}
_IMAGES = {f"image/{name}" for name in ("png", "apng", "jpeg", "gif", "webp", "bmp", "tiff", "heic", "avif")}


def kind_of(head: bytes, encoding: str | None = None) -> FileKind:
    """`unknown` is neither text nor a format that has a signature. `encoding` is one that the caller gave."""
    for kind, signature in _SIGNATURES.items():
        if signature.match(head):
            return kind
    if _is_pdf_after_text(head):
        return "pdf"
    if head[:_SIGNATURE_BYTES].translate(None, _IN_TEXT) and (mime_type := _guess(head)):
        if mime_type in _MEDIA:
            return "audio" if mime_type.startswith("audio/") else "video"
        return "image" if mime_type in _IMAGES else "binary"
    if _is_narrow_text(head) or wide_encoding(head) or _is_padded_text(head) or _is_mixed_text(head):
        return "text"
    return "text" if encoding and _is_printable(head.decode(without_bom(encoding), "replace")) else "unknown"


def is_named_as_text(name: str) -> bool:
    """The person expects such a file to be read, so it must not be left out as quietly as a binary is."""
    return bool(_TEXT_NAME.search(name))


def compression_of(head: bytes) -> str | None:
    return found.lastgroup if (found := _COMPRESSED.match(head)) else None


def pdf_start(data: bytes) -> int:
    """A mail gateway or a web server's warning may have put text before the header."""
    return found.start() if (found := _PDF_HEADER.search(data, 0, _LONGEST_PDF_PREAMBLE)) else 0


def padded_text_start(head: bytes, file: BinaryIO, most: int, check: Callable[[], None]) -> int:
    """Where the text is in a file that begins with NULs, as `copytruncate` leaves a log. 0 for any other file."""
    if not _PADDING.match(head):
        return 0
    start = 0
    while head == _ZEROS and start < most:
        check()
        start, head = start + HEAD_BYTES, file.read(HEAD_BYTES)
    # In whole characters, since one in UTF-16 or UTF-32 may begin with a NUL.
    zeros = (len(head) - len(head.lstrip(b"\0"))) // 4 * 4
    head = head[zeros:] + file.read(zeros)
    return start + zeros if kind_of(head) == "text" and _WORDS.search(head) else 0


def without_bom(encoding: str) -> str:
    """Python's decoders for these two insist on a byte-order mark. Files without one come from Windows."""
    return f"{encoding}-le" if encoding in ("utf-16", "utf-32") else encoding


def _is_pdf_after_text(head: bytes) -> bool:
    """Not a text that merely quotes a PDF's start, nor a program that holds a small one."""
    if not (start := pdf_start(head)) or head[:start].translate(None, _IN_TEXT):
        return False
    if len(head) < HEAD_BYTES and head.rstrip().endswith(b"%%EOF"):
        return b"endobj" in head
    is_binary = len(head.translate(None, _IN_TEXT)) > 8
    return b"endobj" in head and (
        is_binary or (len(head) >= HEAD_BYTES and b"%%EOF" not in head and head.count(b"endobj") > 3)
    )


def _is_padded_text(head: bytes) -> bool:
    """A binary's padding parts many fields. A log has few runs, among whole lines."""
    text, runs = _PADDING.subn(b"", head)
    return (
        0 < runs <= text.count(b"\n")
        and runs <= 2 + text.count(b"\n") / 10
        and _is_narrow_text(text)
        and bool(_WORDS.search(text))
    )


def _is_mixed_text(head: bytes) -> bool:
    """UTF-16 that was added to other text, or the other way round. Both are mostly ASCII in a log."""
    if not (turns_wide(head) or _WIDE_START.match(head)) or b"\n\0" not in head or b"\0\0\0" in head:
        return False
    # In UTF-16, each letter of an alphabet such as Cyrillic holds the same control byte.
    controls = head.translate(None, _IN_TEXT + b"\0")
    return len(controls) <= len(head) / 25 or len(set(controls)) <= 8


def _is_narrow_text(head: bytes) -> bool:
    controls = head.translate(None, _IN_TEXT)
    # Compressed or random bytes have 9% of these.
    if len(controls) <= len(head) / 100:
        return True
    # Text has more only where a few of them separate its fields, as in FIX logs, Hive tables and `find -print0`.
    return (
        len(set(controls)) <= (4 if b"\n" in head and b"\0" not in head else 2)
        and len(controls) < len(head) / 2
        and controls.count(0) <= len(head) / 10
        and head.decode(errors="replace").count("\ufffd") <= 1 + len(head) / 100
    )


def wide_encoding(head: bytes) -> str | None:
    """Almost any two bytes are a character in UTF-16, so without a byte-order mark some of them must be ASCII."""
    for encoding in _WIDE_ENCODINGS:
        text = head[:_SIGNATURE_BYTES].decode(encoding, "replace")
        is_marked = text.startswith("\ufeff") or len(text.encode("ascii", "ignore")) >= max(len(text) * 0.03, 5)
        if is_marked and _is_printable(text) and (text.startswith("\ufeff") or not _is_narrow_text(head)):
            return encoding
    return None


def _is_printable(text: str) -> bool:
    # One broken character, such as half an emoji, makes no text a binary.
    unprintable = max(text.count("\ufffd") - 1, 0) + sum(
        not character.isprintable() for character in text.translate(_SHOWN)
    )
    return unprintable <= len(text) / (20 if text.startswith("\ufeff") else 100)


def media_type(head: bytes) -> str:
    """Of audio or video."""
    return _MEDIA[_guess(head)]


def is_heic(head: bytes) -> bool:
    return _guess(head) == "image/heic"


def _guess(head: bytes) -> str:
    import filetype

    return filetype.guess_mime(head) or ""

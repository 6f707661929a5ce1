"""One message as a mail program shows it: its headers and its body decoded, and its attachments apart."""

import base64
import io
import mimetypes
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from email import errors, message_from_bytes
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from typing import Any, cast

from gembridge.sources.formats.html.page import read_archived_page, read_html
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.text import codec_name, decode, encode
from gembridge.sources.unreadable import Unreadable

_SHOWN_HEADERS = re.compile(r"from|sender|reply-to|to|b?cc|date|subject|message-id|in-reply-to|list-id|x-gmail-labels")
_OPAQUE_HEADERS = re.compile(r"content-.*|mime-version|.*-signature|arc-seal")
_ENCODED_WORDS = re.compile(r"(?:=\?[^?\s]{1,60}\?[BbQq]\?[^?]*+\?=(?: (?==\?))?)++")
_LONGEST_HEADER, _LONGEST_CONTENT_HEADER = 1 << 15, 1 << 11
_MOST_PARTS, _DEEPEST = 2000, 30
# Mail programs name the standard, and use the larger set that Windows has.
_SUPERSETS = {"ascii": "utf-8", "iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932"}
_SUPERSETS |= {"euc_kr": "cp949", "big5": "big5hkscs", "iso2022_jp": "iso2022_jp_ext"}
_BODIES = ("text/plain", "text/html", "text/rfc822-headers", "text/markdown")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_CUT_SHORT = (errors.CloseBoundaryNotFoundDefect, errors.StartBoundaryNotFoundDefect, errors.InvalidBase64LengthDefect)
_DAMAGED = "{n} message{s} or part{s} {are} cut short or damaged, and {were} read as far as possible"
_LOCKED = "{n} encrypted or sealed message{s} {were} not read"
_WINMAIL = "{n} winmail.dat file{s}, in which Outlook packs a body and attachments, {were} not read"
_GARBLED = "{n} part{s} {are} not in the declared encoding, so some letters may be wrong"


@dataclass
class Letter:
    omissions: Omissions
    text: bytes = b""
    # Each one's name and content.
    attachments: list[tuple[str, bytes]] = field(default_factory=list)
    # By their template for `worded`.
    losses: Counter[str] = field(default_factory=Counter)


class _Part(Message):
    """The parser tries each line against the boundary of every part around it, so their depth is limited."""

    depth = 0

    def attach(self, payload: Any) -> None:
        if self.depth == _DEEPEST:
            raise ValueError("nested too deeply")
        payload.depth = self.depth + 1
        super().attach(payload)


class _Policy(Compat32):
    """The newer policies raise on many real headers. This one leaves them as they are, but for their length."""

    message_factory = _Part

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        longest = _LONGEST_CONTENT_HEADER if name.lower().startswith("content-") else _LONGEST_HEADER
        return name, value if len(value) <= longest else f"{value[:longest]} [cut short]"

    def header_fetch_parse(self, name: str, value: str) -> str:
        return (value if value.isascii() else _decoded(value.encode(errors="surrogateescape"), None)[0]).strip()


def read_message(data: bytes, *, all_headers: bool, include_hidden: bool) -> Letter:
    reader = _Reader(all_headers, include_hidden)
    try:
        reader.add_message(message_from_bytes(data, policy=_Policy()))
    except (Unreadable, RecursionError, ValueError, LookupError, TypeError):  # On odd parameters and nesting.
        reader.letter.losses[_DAMAGED] += 1
    reader.letter.text = encode("\n".join(reader.lines).rstrip() + "\n")
    return reader.letter


class _Reader:
    def __init__(self, all_headers: bool, include_hidden: bool) -> None:
        self.letter = Letter(Omissions(include_hidden))
        self.lines: list[str] = []
        self._all_headers = all_headers
        self._is_page = False
        self._style_sheets: list[bytes] = []
        self._parts = 0

    def add_message(self, message: Message) -> None:
        self._is_page = (
            message.get_content_type() == "multipart/related"
            and not any(name in message for name in ("to", "cc", "received", "message-id"))
            and any("content-location" in part for part in message.walk())
        )
        sheets = (part for part in message.walk() if self._is_page and part.get_content_type() == "text/css")
        self._style_sheets = [cast(bytes, sheet.get_payload(decode=True) or b"") for sheet in sheets]
        for name, value in message.items():
            lower = name.lower()
            if _SHOWN_HEADERS.fullmatch(lower) or (self._all_headers and not _OPAQUE_HEADERS.fullmatch(lower)):
                self.lines.append(f"{name}: {_header(value)}")
        self._add_part(message)

    def _add_part(self, part: Message) -> None:
        kind, self._parts = part.get_content_type(), self._parts + 1
        if self._parts > _MOST_PARTS:
            raise ValueError("too many parts")
        if kind in _ENCRYPTED:
            self.letter.losses[_LOCKED] += 1
            self.lines += ["", "[encrypted]"]
        elif kind == "message/rfc822" and part.get("content-transfer-encoding", "").lower() == "base64":
            # The standard forbids this, so the parser has taken the digits for the attached message's body.
            digits = str(cast(Message, part.get_payload(0)).get_payload())
            self._add_container(kind, [message_from_bytes(base64.b64decode(f"{digits}=="), policy=_Policy())])
        elif part.is_multipart():
            self._add_container(kind, cast(list[Message], part.get_payload()))
        elif kind not in _SIGNATURES:
            self._add_content(kind, part)
        if any(isinstance(defect, _CUT_SHORT) for defect in part.defects):
            self.letter.losses[_DAMAGED] += 1

    def _add_container(self, kind: str, parts: list[Message]) -> None:
        if kind == "multipart/alternative":
            # The last is the richest, and the one that is shown. An invitation comes beside it.
            bodies = [part for part in parts if part.is_multipart() or part.get_content_type() in _BODIES]
            shown = next((body for body in reversed(bodies) if str(body.get_payload() or "").strip()), None)
            parts = [part for part in parts if part is shown or part not in bodies]
        for part in parts:
            if kind.endswith("delivery-status"):
                self.lines += ["", *(f"{name}: {_header(value)}" for name, value in part.items())]
            elif kind.startswith("message/"):
                self.lines += ["", "[attached message]"]
                self.add_message(part)
            else:
                self._add_part(part)

    def _add_content(self, kind: str, part: Message) -> None:
        data, name = cast(bytes, part.get_payload(decode=True) or b""), _header(part.get_filename() or "")
        is_body = kind in _BODIES or kind.startswith("multipart/")
        if is_body and not name and part.get_content_disposition() != "attachment":
            text, is_doubtful = _decoded(data, part.get_content_charset())
            self.letter.losses += Counter({_GARBLED: is_doubtful})
            self.lines += ["", (self._page(text) if kind == "text/html" else text).strip("\r\n")]
        elif self._is_page:
            if kind.startswith("image/"):
                self.letter.omissions.unread("picture")
        else:
            name = name or f"part{self._parts}{mimetypes.guess_extension(kind) or ''}"
            self.letter.losses += Counter({_WINMAIL: kind.endswith("ms-tnef")})
            self.letter.attachments.append((name, data))
            self.lines.append(f"[attachment: {name}, {len(data):,} bytes]")

    def _page(self, source: str) -> str:
        if not self._is_page:
            return read_html(encode(source), self.letter.omissions).decode()
        # Only for the first page: the others are its frames.
        sheets, self._style_sheets = self._style_sheets, []
        page = read_archived_page(encode(source), sheets, self.letter.omissions)
        self.letter.losses.update(page.losses)
        return page.text.decode()


def _header(value: str) -> str:
    return " ".join(_ENCODED_WORDS.sub(_words, " ".join(value.split())).split())


def _words(encoded: re.Match[str]) -> str:
    try:
        words = decode_header(encoded[0])
    except (errors.HeaderParseError, ValueError):
        return encoded[0]
    return "".join(word if isinstance(word, str) else _decoded(word, charset)[0] for word, charset in words)


def _decoded(data: bytes, charset: str | None) -> tuple[str, bool]:
    """The text, and whether its encoding is in doubt."""
    with suppress(ValueError):
        codec = codec_name((charset or "utf-8").partition("*")[0])
        return data.decode(_SUPERSETS.get(codec, codec)), False
    detected = decode(io.BytesIO(data), len(data))
    return detected.text.decode(), bool(detected.doubt)

"""A file of mail is read a message at a time, so that a mailbox of any size takes little memory."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO

from gembridge.sources.documents import Landmark
from gembridge.sources.formats.compression import without_compression
from gembridge.sources.formats.kinds import HEAD_BYTES, kind_of
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.text import Attachment, Extracted
from gembridge.sources.formats.wording import worded

# A line of a body may begin with "From " too, so a separator needs its date, and a header after it.
_SEPARATOR = re.compile(
    rb"From (?:[^\n]{0,200}?[A-Z][a-z]{2} +\d\d?,? (?:\d{4} )?\d\d?:\d\d[^\n]{0,40}|-? ?\r?)\n[!-9;-~]{1,80}:"
)
_NEXT_MESSAGE = re.compile(rb"\n" + _SEPARATOR.pattern)
_LONGEST_SEPARATOR = 512
# `git format-patch` writes this date. A patch is wanted as it is, with its own line numbers.
_PATCH = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001")
_HEADERS = re.compile(rb"(?:[!-9;-~]{1,80}:[^\r\n]*+(?:\r?\n|\r)(?:[ \t][^\r\n]*+(?:\r?\n|\r))*+)++")
_NAME = re.compile(rb"(?m)(?:^|\r)([\w-]+):")
_SUFFIXES = (".eml", ".mbox", ".mbx", ".mht", ".mhtml")
_QUOTED_FROM = re.compile(rb"(?m)^>(>*From )")
_TOO_LARGE = "{n} message{s} over the limit for one document {were} not read; raise `input.max_document_mb`"
_MEDIA = "{n} attached picture{s} or recording{s} {were} not read; name one message, as an .eml file, for its own"
_ROUTING = "the routing and signature headers of its messages were left out; save one as .eml to include them"


def is_mail(head: bytes, name: str) -> bool:
    head, is_named = _from_first_line(head), without_compression(name.lower()).endswith(_SUFFIXES)
    is_mbox = bool(_SEPARATOR.match(head)) or (is_named and head.startswith(b"From "))
    if not (headers := _HEADERS.match(head, head.find(b"\n") + 1 if is_mbox else 0)):
        return False
    names = {name.lower() for name in _NAME.findall(headers[0])}
    if is_named:
        return not names.isdisjoint((b"from", b"to", b"subject", b"received", b"content-type", b"mime-version"))
    is_patch = _PATCH.match(head) or name.lower().endswith((".patch", ".diff"))
    return b"from" in names and not is_patch and (is_mbox or not names.isdisjoint((b"mime-version", b"received")))


def _from_first_line(head: bytes) -> bytes:
    return head.removeprefix(codecs.BOM_UTF8).lstrip()


class Mailbox:
    """Go through `text`, and then take `ending` and `attachments`, which wait in `spool`."""

    def __init__(self, head: bytes, spool: IO[bytes], *, largest: int, include_hidden: bool) -> None:
        self.is_mbox = _from_first_line(head).startswith(b"From ")
        # Each attachment's name and size.
        self._kept: list[tuple[str, int]] = []
        self._blank = len(head) - len(_from_first_line(head))
        self._spool, self._largest, self._include_hidden = spool, largest, include_hidden
        self._landmarks: list[Landmark] = []
        self._omissions = Omissions(include_hidden)
        self._losses: Counter[str] = Counter()

    def text(self, pieces: Iterable[bytes], *, with_pictures: bool) -> Iterator[bytes]:
        from gembridge.sources.formats.mail.message import read_message

        line = 1
        for number, data in enumerate(self._messages(pieces), 1):
            title = f"[message {number}]\n" if self.is_mbox else ""
            if data is None:
                self._losses[_TOO_LARGE] += 1
                text = f"{title}[too large to read]\n".encode()
            else:
                data = _QUOTED_FROM.sub(rb"\1", data) if self.is_mbox and b">From " in data else data
                letter = read_message(data, all_headers=not self.is_mbox, include_hidden=self._include_hidden)
                self._omissions.add(letter.omissions)
                self._losses += letter.losses
                for name, content in letter.attachments:
                    self._keep(f"{number}/{name}" if self.is_mbox else name, content, with_pictures)
                text = title.encode() + letter.text
            if title:
                self._landmarks.append(Landmark(line, "message", number, title))
            line += text.count(b"\n")
            yield text

    def ending(self) -> Extracted:
        losses = tuple(worded(*loss) for loss in self._losses.items())
        return self._omissions.reported(Extracted(b"", tuple(self._landmarks), (_ROUTING,) * self.is_mbox, losses))

    def attachments(self) -> Iterator[Attachment]:
        self._spool.seek(0)
        return (Attachment(name, self._spool.read(size)) for name, size in self._kept)

    def _keep(self, name: str, content: bytes, with_pictures: bool) -> None:
        if not with_pictures and kind_of(content[:HEAD_BYTES]) in ("image", "audio", "video"):
            self._losses[_MEDIA] += 1
            return
        self._kept.append((name, self._spool.write(content)))

    def _messages(self, pieces: Iterable[bytes]) -> Iterator[bytes | None]:
        """None for one that is too large."""
        held, is_cut, searched, blank = bytearray(), False, 0, self._blank
        for piece in pieces:
            held += piece[blank:]
            blank = max(blank - len(piece), 0)
            while self.is_mbox and (found := _NEXT_MESSAGE.search(held, searched)):
                end = found.start() + 1
                yield None if is_cut or end > self._largest else bytes(held[:end])
                del held[:end]
                is_cut, searched = False, 0
            if len(held) > self._largest:
                del held[:-_LONGEST_SEPARATOR]
                is_cut = True
            searched = max(len(held) - _LONGEST_SEPARATOR, 0)
        yield None if is_cut else bytes(held)

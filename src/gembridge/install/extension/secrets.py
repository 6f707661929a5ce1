"""Secrets in the files that an extension ships. They are refused rather than masked, which would break the file."""

import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gembridge.screening import Findings, Screener
from gembridge.screening.credentials import is_credential_path
from gembridge.screening.values import looks_generated
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.documents import TextDocument
from gembridge.sources.extract import Extractor, Input
from gembridge.sources.formats.archives import Package
from gembridge.sources.formats.compression import Unpacked, without_compression
from gembridge.sources.formats.html.recognise import is_page
from gembridge.sources.formats.kinds import HEAD_BYTES, kind_of
from gembridge.sources.formats.pdf import MAX_PAGES, PDFIUM, opened
from gembridge.sources.formats.text import decode
from gembridge.sources.unreadable import Unreadable
from gembridge.user_tools.problems import FileLocation, Problem

# The comments by which gitleaks and detect-secrets let a line pass.
_ALLOWED = re.compile(rb"gitleaks:allow|pragma: allowlist secret")
_FIX = "Revoke it, and pass a variable instead: ${NAME}. If it is none, put `pragma: allowlist secret` on its line."
_UNPRINTABLE_TO_LINE_ENDS = bytes(byte if 32 <= byte < 127 else 10 for byte in range(256))
_DEEPEST_ARCHIVE = 3


def check_secrets(files: Iterable[Path], settings: Settings) -> Iterator[Problem]:
    search = _Search(settings)
    for file in files:
        for line in dict.fromkeys(search.lines(file.read_bytes(), file.name)):
            yield Problem(FileLocation(file, line), "A secret is written here, and would be published.", _FIX)


class _Search:
    def __init__(self, settings: Settings) -> None:
        self._screener = Screener.from_settings(settings)
        self._limits = settings.config.input
        self._max_unpacked = int(self._limits.max_unpacked_mb * MIB)

    def lines(self, data: bytes, name: str, depth: int = 0) -> Iterator[int | None]:
        """The line of each secret; None in a file that has no lines."""
        kind = kind_of(data[:HEAD_BYTES])
        if kind == "text":
            text = decode(io.BytesIO(data), len(data)).text
            found = self._screener.find(text, name)
            yield from _lines_of(found)
            # A page's tags can stand in the middle of a key.
            if not found.secrets and is_page(text) and self._in_document(data, name):
                yield None
            return
        if self._in_bytes(data) or (kind in ("pdf", "rtf", "zip", "ole") and self._in_document(data, name)):
            yield None
        elif depth < _DEEPEST_ARCHIVE:
            for inner_name, inner in self._unpacked(data, name, kind):
                is_credential = self._screener.enabled and is_credential_path(inner_name)
                if (is_credential and not inner_name.endswith(".pem")) or list(
                    self.lines(inner, inner_name, depth + 1)
                ):
                    yield None
                    return

    def _in_bytes(self, data: bytes) -> bool:
        """A program's strings lie side by side, so a word after `password=` there says nothing."""
        found = self._screener.find(data.translate(_UNPRINTABLE_TO_LINE_ENDS), "program.c")
        values = (found.text[start:end] for start, end in found.secrets)
        known = {value.encode(errors="replace") for value in self._screener.known}
        return any(value in known or (len(value) >= 20 and looks_generated(value, surely=True)) for value in values)

    def _in_document(self, data: bytes, name: str) -> bool:
        item = Input(name, name, lambda: io.BytesIO(data), len(data), "named")
        with suppress(Unreadable):
            documents = Extractor(self._limits, self._screener, MAX_PAGES).documents(item)
            return any(isinstance(document, TextDocument) and document.redactions for document in documents)
        return False

    def _unpacked(self, data: bytes, name: str, kind: str) -> Iterator[tuple[str, bytes]]:
        with suppress(Unreadable, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError):
            if kind == "compressed":
                yield without_compression(name), Unpacked.of(io.BytesIO(data), lambda *_: None).read(self._max_unpacked)
            elif kind == "tar":
                with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
                    for member in tar:
                        if member.isfile() and not member.issparse() and (file := tar.extractfile(member)):
                            yield member.name, file.read()
            elif kind == "pdf":
                with opened(data) as pdf, PDFIUM:
                    files = map(pdf.get_attachment, range(pdf.count_attachments()))
                    attached = [(file.get_name(), bytes(file.get_data())) for file in files]
                yield from attached
            elif kind == "zip":
                package = Package(data, self._max_unpacked)
                yield from ((part, package.read(part)) for part in package)


def _lines_of(found: Findings) -> Iterator[int]:
    lines, line, done = found.text.split(b"\n") if found.secrets else [], 1, 0
    for start, _ in found.secrets:
        line, done = line + found.text.count(b"\n", done, start), start
        if not _ALLOWED.search(lines[line - 1]):
            yield line

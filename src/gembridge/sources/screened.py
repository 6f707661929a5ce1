"""Extracted text becomes a screened document. A long one comes in parts, so that it is never in memory whole."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from gembridge.screening import Screener
from gembridge.screening.credentials import is_private_key
from gembridge.screening.windows import Screened, Window, screen, windows
from gembridge.sources.documents import Landmark, Skipped, TextDocument
from gembridge.sources.formats import tables
from gembridge.sources.formats.compression import without_compression
from gembridge.sources.formats.embedded import LeftOut, without_base64
from gembridge.sources.formats.text import Extracted
from gembridge.sources.printable import printable
from gembridge.sources.workers import IN_THIS_THREAD, Workers

# Starting another process takes as long as screening this many windows.
_WINDOWS_SCREENED_HERE = 5


@dataclass(frozen=True, kw_only=True)
class TextScreener:
    """For one file."""

    screener: Screener
    label: str
    origin: str
    # It may be a table, though its name does not say so.
    maybe_table: bool = False
    workers: Workers = IN_THIS_THREAD

    def whole(self, extracted: Extracted) -> Iterator[TextDocument | Skipped]:
        """For a document's text, which is in memory already."""
        if self._is_key(extracted.text):
            yield Skipped(self.label, "credential file", withheld=True)
            return
        screened = screen(self.screener, self.label, Window(extracted.text), b"")
        if _is_blank(screened.text):
            reason = "; ".join(extracted.losses or extracted.warnings)
            reason = "no text, only pictures" if "picture" in reason else reason or "empty"
            yield Skipped(self.label, reason, lost=bool(extracted.losses))
            return
        yield from self.withheld(screened.withheld)
        yield self.document(replace(extracted, text=screened.text), screened.redactions)

    def streamed(
        self, pieces: Iterable[bytes], ending: Callable[[], Extracted] = lambda: Extracted(b"")
    ) -> Iterator[TextDocument | Skipped]:
        """`pieces` is UTF-8, cut anywhere. After the last, `ending` gives all that is known of it but the text."""
        withheld: dict[str, None] = {}
        ruled, left_out = tables.RuledTables(), LeftOut()
        for number, (window, screened, left_out_here) in enumerate(self._screened(pieces)):
            withheld |= dict.fromkeys(screened.withheld)
            is_first, more, left_out = number == 0, bool(window.after), left_out + left_out_here
            if is_first and not more and (self._is_key(window.text) or _is_blank(screened.text)):
                yield from self.whole(replace(ending(), text=window.text))
                return
            if is_first and not more:
                yield from self.withheld(withheld)
                yield self._document(self._told(ending(), left_out), screened.text, screened.redactions)
                return
            ruled.feed(screened.text)
            about = Extracted(b"") if more else self._told(ending(), left_out)
            header = self._header(screened.text) if is_first else b""
            landmarks = () if more else about.landmarks or self._tables(ruled)
            yield replace(self._part(screened.text, about, screened.redactions, landmarks, header), more=more)
        yield from self.withheld(withheld)

    def document(self, screened: Extracted, redactions: int) -> TextDocument:
        """Of a text that has been screened."""
        text, left_out = without_base64(screened.text)
        return self._document(self._told(screened, left_out), text, redactions)

    def _document(self, about: Extracted, text: bytes, redactions: int) -> TextDocument:
        # A gateway is given the landmarks of tables too, and finds their headers again in what it has screened.
        landmarks = tuple(tables.with_headers([mark for mark in about.landmarks if mark.kind != "table"], text))
        if landmarks:
            header = landmarks[0].header.encode() if len(landmarks) == 1 else b""
        elif about.tables:
            landmarks, header = tables.landmarks_of(about.tables, text), b""
        else:
            ruled = tables.RuledTables()
            ruled.feed(text)
            landmarks = self._tables(ruled)
            header = b"" if landmarks else self._header(text)
        return self._part(text, about, redactions, landmarks, header)

    def _told(self, about: Extracted, left_out: LeftOut) -> Extracted:
        if left_out.is_loss(self.label):
            return replace(about, losses=(*about.losses, left_out.message))
        return replace(about, warnings=(*about.warnings, left_out.message)) if left_out.runs else about

    def _tables(self, ruled: tables.RuledTables) -> tuple[Landmark, ...]:
        return () if is_named_as_table(self.label) else ruled.landmarks()

    def _part(
        self, text: bytes, about: Extracted, redactions: int, landmarks: tuple[Landmark, ...], header: bytes
    ) -> TextDocument:
        return TextDocument(
            label=self.label,
            origin=self.origin,
            text=text,
            landmarks=landmarks,
            header=header,
            redactions=redactions,
            warnings=labelled(self.label, about.warnings + about.losses),
            partly_read=bool(about.losses),
            doubt=about.doubt,
        )

    def _screened(self, pieces: Iterable[bytes]) -> Iterator[tuple[Window, Screened, LeftOut]]:
        """Windows are screened side by side, on the guess that no table or diff begins or ends among them."""
        under_way: deque[tuple[Window, bytes, Future[tuple[Screened, LeftOut]]]] = deque()
        task, workers, open_header = partial(_sendable, self.screener, self.label), self.workers, b""

        def oldest() -> tuple[Window, Screened, LeftOut]:
            nonlocal open_header
            window, guess, future = under_way.popleft()
            future = future if guess == open_header else workers.submit(task, window, open_header)
            screened, left_out = workers.result(future)
            open_header = screened.open_header
            return window, screened, left_out

        rest = windows(pieces)
        for window in islice(rest, _WINDOWS_SCREENED_HERE):
            workers.check_cancelled()
            screened, left_out = task(window, open_header)
            open_header = screened.open_header
            yield window, screened, left_out
        for window in rest:
            under_way.append((window, open_header, workers.submit(task, window, open_header)))
            if len(under_way) > 2 * workers.width:
                yield oldest()
        while under_way:
            yield oldest()

    def _header(self, text: bytes) -> bytes:
        named_as_table = is_named_as_table(self.label)
        return tables.header_of(text, named_as_table=named_as_table) if named_as_table or self.maybe_table else b""

    def _is_key(self, text: bytes) -> bool:
        return self.screener.enabled and is_private_key(text)

    def withheld(self, names: Iterable[str]) -> Iterator[Skipped]:
        """The credential files whose lines were masked, as in a diff."""
        return (Skipped(f"{self.label}: {printable(name)}", "credential file", withheld=True) for name in names)


def _sendable(screener: Screener, label: str, window: Window, open_header: bytes) -> tuple[Screened, LeftOut]:
    screened = screen(screener, label, window, open_header)
    text, left_out = without_base64(screened.text, window.before, window.after)
    return screened if text is screened.text else replace(screened, text=text), left_out


def labelled(label: str, warnings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{label}: {warning}." for warning in warnings)


def is_named_as_table(name: str) -> bool:
    return without_compression(name.lower()).endswith((".csv", ".tsv", ".tab", ".psv", ".parquet"))


def _is_blank(text: bytes) -> bool:
    return not text or text.isspace()

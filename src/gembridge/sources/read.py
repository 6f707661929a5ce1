"""The one path that all input takes: list, withhold, extract, screen."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import BinaryIO

from gembridge.errors import UsageError
from gembridge.screening import Screener, scrub
from gembridge.screening.credentials import is_credential_file, is_credential_path
from gembridge.settings.config import MIB, InputLimits
from gembridge.sources.documents import LEFT_OUT_AS_PRIVATE, Document, Skipped, TextDocument, joined
from gembridge.sources.formats.kinds import HEAD_BYTES, kind_of
from gembridge.sources.formats.text import Extracted, GivenEncoding, encode_lines
from gembridge.sources.inputs import Input, check_total
from gembridge.sources.labels import LONGEST_LABEL, Labels
from gembridge.sources.locate.exclude import Exclude, summary_of
from gembridge.sources.locate.files import open_regular
from gembridge.sources.locate.found import Found
from gembridge.sources.locate.listing import list_files, too_many_files, with_image_matched
from gembridge.sources.locate.parts import Part
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.resolve import Source
from gembridge.sources.locate.roots import Roots, real_path
from gembridge.sources.locate.walk import is_in_repository
from gembridge.sources.printable import printable
from gembridge.sources.screened import TextScreener
from gembridge.sources.unreadable import Unreadable, inaccessible, too_large
from gembridge.sources.workers import Workers


@dataclass(frozen=True)
class Stream:
    """Input that is not a path: stdin, an upload, a download, a command's output."""

    # Untrusted, and only a label, though a credential file's name withholds it.
    label: str
    origin: str
    # Gives a seekable file at its start. It is called once, and the file is closed afterwards.
    open: Callable[[], BinaryIO]
    size: int
    # Values that are secret in this input, such as those in a command's environment.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    # For one that was read earlier, as an upload is: gives its documents, in place of `open`.
    documents: "Callable[[Stream, ReadPolicy, Workers], Iterator[Document | Skipped]] | None" = None
    # Tells its content from any other, if that is known without reading it.
    digest: str | None = None
    # Of a PDF, if not all are wanted.
    pages: tuple[Part, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ReadPolicy:
    limits: InputLimits
    screener: Screener
    roots: Roots | None
    # The pages that fit one request.
    max_pdf_pages: int
    # Our own home and keys file, which are withheld even when screening is off.
    private: tuple[Path, ...] = ()
    # With no roots, labels are relative to this.
    cwd: Path = field(default_factory=Path.cwd)
    images_only: bool = False
    # A folder's images are read even if it holds other files too.
    all_images: bool = False
    # The caller's, as `codec_name` gives it.
    encoding: str | None = None
    exclude: Exclude = field(default_factory=Exclude)
    private_patterns: PrivatePatterns = field(default_factory=PrivatePatterns)
    # What those match is not even opened.
    leaves_out_private: bool = False


@dataclass(frozen=True)
class Listing:
    """The inputs of one call, in the order named, and how each is to be read."""

    inputs: list[Input | Skipped]
    policy: ReadPolicy
    encoding: GivenEncoding | None


def list_inputs(sources: Sequence[Source | Stream], policy: ReadPolicy) -> Listing:
    """Refuses what is too large. No file is read yet."""
    inputs = _inputs(sources, policy)
    _refuse_by_size([item for item in inputs if isinstance(item, Input)], policy.limits)
    is_single = len(inputs) == 1 and isinstance(inputs[0], Input) and inputs[0].reach == "named"
    return Listing(inputs, policy, GivenEncoding(policy.encoding, forced=is_single) if policy.encoding else None)


def read(sources: Sequence[Source | Stream], policy: ReadPolicy) -> Iterator[Document | Skipped]:
    """Without the corpus, for what is small and is used once."""
    # An unchanged tree is recalled without loading the readers.
    from gembridge.sources.extract import Extractor

    listing = list_inputs(sources, policy)
    extractor = Extractor(policy.limits, policy.screener, policy.max_pdf_pages, listing.encoding)
    for item in listing.inputs:
        if isinstance(item, Skipped):
            yield item
            continue
        try:
            yield from _whole(extractor.documents(item))
        except (Unreadable, OSError) as error:
            yield skipped_or_refused(item, error)


def _whole(items: Iterator[Document | Skipped]) -> Iterator[Document | Skipped]:
    """A `Skipped` among a text's parts stands in its place."""
    parts: list[TextDocument] = []
    for item in items:
        if isinstance(item, TextDocument) and item.more:
            parts.append(item)
            continue
        if isinstance(item, TextDocument) and parts:
            item = replace(reduce(joined, [*parts, item]), text=b"".join(part.text for part in [*parts, item]))
        parts = []
        yield item


def skipped_or_refused(item: Input, error: Unreadable | OSError) -> Skipped:
    """Raises for a file that was named."""
    problem = inaccessible(error) if isinstance(error, OSError) else error
    if item.reach == "named":
        # A download's label is only the end of its URL.
        raise problem.about(item.origin if "://" in item.origin else item.label) from error
    return Skipped(item.label, problem.reason, lost=problem.lost)


def from_text(label: str, text: str, screener: Screener) -> TextDocument:
    masked, redactions = screener.mask(encode_lines(text))
    return TextScreener(screener=screener, label=label, origin=label, maybe_table=True).document(
        Extracted(masked), redactions
    )


def refuse_raw_document(field: str, text: str) -> None:
    """A document's own bytes, pasted into a text argument, would spend quota on noise."""
    kind = kind_of(text[:256].encode(errors="replace"))
    if kind in ("pdf", "rtf", "zip"):
        raise UsageError(
            "raw_document_inlined",
            f"`{field}` holds the raw bytes of a {kind.upper()} file, not its text.",
            "Give the file's path to `analyze_files`, or upload it with `file_upload_ticket`.",
            detected=kind,
            field=field,
        )


def _inputs(sources: Sequence[Source | Stream], policy: ReadPolicy) -> list[Input | Skipped]:
    paths = [source for source in sources if isinstance(source, Source)]
    dropped: dict[str, str] = {}
    patterns = policy.private_patterns.through(source.place_as_named for source in paths if source.kind != "file")
    links: dict[str, list[str]] = {}

    def is_dropped(file: Found, start: Path) -> bool:
        # A file that is found twice is listed once, and would lose one of its names.
        if file.alias and str(file.alias) != file.real:
            links.setdefault(file.real, []).append(str(file.alias))
        if verdict := bool(policy.exclude) and policy.exclude.drops(file, start):
            dropped[file.real] = file.label
        return verdict

    cwd, most = real_path(policy.cwd), policy.limits.max_files
    files = list_files(paths, roots=policy.roots, cwd=cwd, max_files=most, is_dropped=is_dropped)
    files = list(map(with_image_matched, files)) if policy.all_images else files
    for file in files if dropped else ():
        dropped.pop(file.real, None)
    if sum(not file.ignored for file in files) + len(sources) - len(paths) > policy.limits.max_files:
        raise too_many_files(policy.limits.max_files)
    private = tuple(os.path.normcase(os.path.join(real_path(path), "")) for path in policy.private)
    labels = Labels()
    positions = [position for position, source in enumerate(sources) if isinstance(source, Source)]

    def aliases(real: str) -> tuple[str, ...]:
        return tuple(name for one in (real, *links.get(real, ())) for name in patterns.names_of(one) if name != real)

    def of_file(file: Found) -> Input | Skipped:
        item = _file(file, labels, policy, private)
        return _with_aliases(item, aliases(file.real), (file.real, *file.examples), policy)

    placed = [(positions[file.source], of_file(file)) for file in files]
    placed += [
        (position, _stream(stream, labels.claim(_stream_label(stream.label, policy.screener)), policy))
        for position, stream in enumerate(sources)
        if isinstance(stream, Stream)
    ]
    hides = bool(patterns) and any(patterns.match(real, *aliases(real)) for real in dropped)
    summary = summary_of(sorted(dropped.values()), private=hides)
    return [*(item for _, item in sorted(placed, key=lambda pair: pair[0])), *summary]


def _with_aliases(
    item: Input | Skipped, aliases: tuple[str, ...], paths: tuple[str, ...], policy: ReadPolicy
) -> Input | Skipped:
    patterns = policy.private_patterns
    if isinstance(item, Skipped):
        # It may be a folder.
        is_private = any(patterns.match(*paths, *aliases, is_folder=is_folder) for is_folder in (False, True))
        return replace(item, private=True) if is_private else item
    if policy.leaves_out_private and patterns.match(*paths, *aliases):
        return Skipped(item.label, LEFT_OUT_AS_PRIVATE, private=True)
    return replace(item, aliases=aliases) if aliases else item


def _file(file: Found, labels: Labels, policy: ReadPolicy, private: tuple[str, ...]) -> Input | Skipped:
    if file.problem and file.ignored:
        return Skipped(file.label, file.problem, lost=file.lost, kind="ignored", count=file.ignored)
    label = labels.claim(file.label, file.anchor.name)
    if file.problem:
        return Skipped(label, file.problem, lost=file.lost)
    if os.path.normcase(file.real + os.sep).startswith(private):
        return Skipped(label, "gembridge's own keys or state", withheld=True)
    if policy.screener.enabled and (
        is_credential_path(file.real.replace(os.sep, "/")) or (file.alias and is_credential_file(file.alias))
    ):
        return Skipped(label, "credential file", withheld=True)
    outside = file.reach == "named" and policy.roots is not None and not policy.roots.holding(file.path)
    opener, image_only = partial(open_regular, file.real), policy.images_only or outside
    return Input(
        label,
        printable(file.real),
        opener,
        file.size,
        file.reach,
        image_only,
        in_repository=file.reach != "walked" and is_in_repository(file.path),
        path=file.real,
        rule_files=file.rule_files,
        lines=tuple(part for part in file.parts if part.unit == "line"),
        pages=tuple(part for part in file.parts if part.unit == "page"),
    )


def _stream(stream: Stream, label: str, policy: ReadPolicy) -> Input | Skipped:
    if policy.screener.enabled and is_credential_file(PurePosixPath(stream.label[-LONGEST_LABEL:].replace("\\", "/"))):
        return Skipped(label, "credential file", withheld=True, private=policy.private_patterns.match(stream.label))
    origin = printable(stream.origin)
    item = Input(
        label,
        origin,
        stream.open,
        stream.size,
        "named",
        policy.images_only,
        secrets=stream.secrets,
        digest=stream.digest,
        pages=stream.pages,
        aliases=(stream.label,) if stream.label != label else (),
    )
    if stream.documents:
        return replace(item, documents=partial(stream.documents, replace(stream, label=label, origin=origin), policy))
    return item


def _stream_label(given: str, screener: Screener) -> str:
    path: PurePath = PureWindowsPath(given)
    label = path.name if path.anchor or ".." in path.parts else given.replace("\\", "/")
    return scrub(printable(label), screener.known).strip()[-LONGEST_LABEL:].lstrip("/") or "input"


def _refuse_by_size(inputs: list[Input], limits: InputLimits) -> None:
    max_file, max_total = int(limits.max_file_mb * MIB), int(limits.max_total_mb * MIB)
    for item in inputs:
        if item.reach == "named" and item.size > max_file:
            raise too_large(item.size, max_file).about(item.label)
    counted = [item for item in inputs if item.size <= max_file]
    if sum(item.size for item in counted) <= max_total:
        return
    # A folder's videos and binaries will be skipped, so they must not get the rest refused.
    total = 0
    for item in sorted(counted, key=lambda item: -item.size):
        total += item.size if item.reach == "named" or will_be_read(item) else 0
        check_total(total, limits)


def will_be_read(item: Input) -> bool:
    try:
        with item.open() as file:
            kind = kind_of(file.read(HEAD_BYTES))
    except OSError:
        return False
    return kind in ("text", "pdf", "rtf", "compressed") or (
        item.reach == "matched" and kind in ("image", "audio", "video")
    )

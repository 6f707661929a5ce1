"""What reading an input gives: text or media that is ready to send, or the reason why there is none."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, TypeAlias

from typing_extensions import TypeVar

# A document's content: bytes while it is being read, and then its place in the corpus.
Content = TypeVar("Content", default=bytes)
# A `table` is never cited. It only gives the header that holds from its line on, which is empty where a table ends.
# In a diff, `line` and `removed` begin a run of the new or the old file's lines, and `hunk` lines about the change.
LandmarkKind: TypeAlias = Literal["page", "sheet", "slide", "cell", "message", "table", "line", "removed", "hunk"]
DIFF_KINDS = ("line", "removed", "hunk")
LEFT_OUT_AS_PRIVATE = "`private` in config.yaml leaves it out"
_EMPTY_LISTED = 3


@dataclass(frozen=True)
class Landmark:
    """Where a page, a sheet, a slide, a notebook's cell or a mailbox's message begins in extracted text."""

    line: int
    kind: LandmarkKind
    name: int | str
    # The lines to repeat in a part that begins inside it: its name, and a sheet's column names.
    header: str = field(default="", compare=False)


def line_in_diff(marks: Sequence[Landmark], line: int) -> tuple[int, bool]:
    """For a line of one file's diff: its number in that file, and whether it was removed."""
    mark = marks[max(bisect_right(marks, line, key=lambda one: one.line) - 1, 0)]
    return int(mark.name) + (line - mark.line) * (mark.kind != "hunk"), mark.kind == "removed"


@dataclass(frozen=True)
class FileChange:
    """Which file a diff is of. Each has the file's name, and then for a rename its earlier one."""

    # As labels.
    names: tuple[str, ...]
    # On this machine. Only a change that git gave has them, and they never travel.
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class EncodingDoubt:
    """Why some characters of a text may not be those that were written."""

    encoding: str
    guessed: bool
    # How many characters stand for bytes that did not decode, and the line of the first.
    undecoded: int
    line: int

    @property
    def warning(self) -> str:
        problems = [f"its encoding was guessed to be {self.encoding}"] if self.guessed else []
        if self.undecoded:
            where = f"{self.undecoded:,} places, from line" if self.undecoded > 1 else "one place, on line"
            problems.append(f"it is not valid {self.encoding} in {where} {self.line}")
        return ", and ".join(problems)


@dataclass(frozen=True, kw_only=True, slots=True)
class TextDocument(Generic[Content]):
    # The name that Google sees and citations give: relative, unique in its job, and never an absolute path or a URL.
    label: str
    # Where it came from, for the person's own records: a real path, a URL without its query, or an upload's name.
    origin: str
    # Screened UTF-8 with LF line ends. Bytes, because one emoji makes a str take four bytes a character.
    text: Content = field(repr=False)
    landmarks: tuple[Landmark, ...] = ()
    # The leading line or lines of a table, with their line end, to repeat in every later part.
    header: bytes = b""
    redactions: int = 0
    warnings: tuple[str, ...] = ()
    # Some of its content was left out, as a warning says.
    partly_read: bool = False
    doubt: EncodingDoubt | None = None
    # Above 1 for a range of lines, or a part of a log that `since` or `until` has narrowed. Parts share a label.
    first_line: int = 1
    # Such a part may have empty lines in place of those that are outside the window.
    is_narrowed: bool = False
    # Set if it is one file's diff. It then has that file's label, as the file itself may have too.
    change: FileChange | None = None
    # What a `private` pattern may match besides its label and origin: links to it, its place in an archive, and the
    # files that it holds a diff of.
    names: tuple[str, ...] = ()
    # Only a private provider may see it, or any job that it is part of.
    private: bool = False
    # A long text comes in parts, each but the last with this set. `joined` tells what they come to.
    more: bool = False


@dataclass(frozen=True)
class Piece:
    """A tile or a frame. Those of one picture are consecutive documents that share a label, and go in one request."""

    # From 1.
    number: int
    # Tells the model what it is.
    caption: str


@dataclass(frozen=True, kw_only=True)
class MediaDocument(Generic[Content]):
    label: str
    origin: str
    mime_type: str
    data: Content = field(repr=False)
    # The pages of the original PDF that `data` holds, from 1, ends included.
    pages: tuple[int, int] | None = None
    # A PDF's own text, for checking quotes only, with a landmark for each page. It is never sent.
    text: Content | None = field(default=None, repr=False)
    landmarks: tuple[Landmark, ...] = ()
    # The pages that have no text to check a quote against.
    scanned_pages: int = 0
    piece: Piece | None = None
    warnings: tuple[str, ...] = ()
    partly_read: bool = False
    # As of a text.
    names: tuple[str, ...] = ()
    private: bool = False


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str
    withheld: bool = False
    # It holds what the person would expect to be read, unlike a binary, a lock file or an empty one.
    lost: bool = False
    # Set where the report counts it by its kind, and how many files it then stands for.
    kind: Literal["ignored", "empty", "archive", "excluded"] | None = None
    count: int = 1
    # It names a private file.
    private: bool = False


Document: TypeAlias = TextDocument[Content] | MediaDocument[Content]


def condensed(skips: Iterable[Skipped]) -> list[Skipped]:
    """With many empty files as one entry, or a package's `__init__.py` files would crowd out what matters."""
    listed = [replace(skip, kind="empty") if skip.reason == "empty" else skip for skip in skips]
    empty = [skip for skip in listed if skip.kind == "empty"]
    if len(empty) <= _EMPTY_LISTED:
        return listed
    count = sum(skip.count for skip in empty)
    summary = Skipped(f"{empty[0].path} and {count - 1:,} more", "empty", kind="empty", count=count)
    return [*(skip for skip in listed if skip.kind != "empty"), summary]


def joined(earlier: TextDocument, part: TextDocument) -> TextDocument:
    """What is known of a long text once another part has come. It has only that part's own `text`."""
    return replace(
        part,
        landmarks=earlier.landmarks + part.landmarks,
        header=earlier.header or part.header,
        redactions=earlier.redactions + part.redactions,
        warnings=earlier.warnings + part.warnings,
        partly_read=earlier.partly_read or part.partly_read,
    )


def also_named(name: str, item: Document | Skipped) -> Document | Skipped:
    return item if isinstance(item, Skipped) else replace(item, names=(*item.names, name))

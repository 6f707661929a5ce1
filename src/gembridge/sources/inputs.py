"""One file, pipe, upload or download, before it is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from gembridge.errors import UsageError
from gembridge.settings.config import MIB, InputLimits
from gembridge.sources.documents import Document, Skipped
from gembridge.sources.locate.exclusions import RuleFiles
from gembridge.sources.locate.found import Reach
from gembridge.sources.locate.parts import Part
from gembridge.sources.workers import Workers

# A document up to this size is parsed in less time than another process takes to start.
QUICK_DOCUMENT_BYTES = 1 << 16
# Stands for the path of an input that has none.
NO_FILE = "/input"


@dataclass(frozen=True, slots=True)
class Input:
    label: str
    origin: str
    open: Callable[[], BinaryIO]
    size: int
    reach: Reach
    # The file lies outside the roots, or was given to a vision tool.
    image_only: bool = False
    # It lies in a git repository, where a web page is source code.
    in_repository: bool = False
    secrets: tuple[str, ...] = field(default=(), repr=False)
    # Set for an input that was read earlier, and need not be read again.
    documents: Callable[[Workers], Iterator[Document | Skipped]] | None = None
    # Either of these lets the corpus know the input again: the file that `open` opens, or a digest of its content.
    path: str | None = None
    digest: str | None = None
    # The .geminiignore and .aiexclude files above it, which hold for an archive's members too.
    rule_files: RuleFiles = field(default=(), repr=False)
    # The ranges that were named, if not all of it is wanted.
    lines: tuple[Part, ...] = ()
    pages: tuple[Part, ...] = ()
    # The links that lead to a file, or the name that a stream came with.
    aliases: tuple[str, ...] = ()


def check_total(total: int, limits: InputLimits) -> None:
    if total > limits.max_total_mb * MIB:
        raise UsageError(
            "input_too_large",
            f"The input is larger than the limit of {limits.max_total_mb:g} MiB for one job.",
            "Name fewer files, or raise `input.max_total_mb` in config.yaml.",
            max_bytes=int(limits.max_total_mb * MIB),
        )

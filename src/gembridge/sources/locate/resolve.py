"""Turn the names that a caller gave into checked sources. Nothing is sent or fetched here."""

import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from gembridge.errors import UsageError
from gembridge.screening import scrub
from gembridge.settings.config import MAX_PATH_CHARS
from gembridge.sources.locate.globs import Glob, has_wildcard
from gembridge.sources.locate.parts import TO_THE_END, Part, bad_range, require_order, split_part
from gembridge.sources.locate.roots import Roots, real_path
from gembridge.sources.locate.spelling import lookalikes
from gembridge.sources.printable import printable

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]{1,30})://|(data):[\w/+.-]*[;,]", re.IGNORECASE)
_QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)
_ESCAPED = re.compile(r"\\([ ()&',\[\]])")
_EVERYTHING = (("*",), ("**",), ("**", "*"))


@dataclass(frozen=True)
class Source:
    kind: Literal["file", "folder", "glob", "url"]
    # The resolved path, absolute pattern or whole URL: what consent is given for.
    name: str = field(repr=False)
    # Safe to display: a URL has neither query nor password.
    shown: str
    # The path before links were followed. A link called `.env` marks its target as a credential file.
    alias: str = field(default="", compare=False, repr=False)
    # Only this much of a file is wanted. Roots and consent judge the whole file.
    part: Part | None = None

    @property
    def written(self) -> str:
        """An absolute name that resolves to the same source."""
        if not (part := self.part):
            return self.alias or self.name
        last = "" if part.last == TO_THE_END else part.last
        return f"{self.alias or self.name}{':' if part.unit == 'line' else '#page='}{part.first}-{last}"

    @property
    def place_as_named(self) -> str:
        """`place`, before links were followed."""
        named = self.alias or self.name
        return str(Glob.parse(Path(named)).folder) if self.kind == "glob" else named

    @property
    def place(self) -> Path:
        """The file or folder that holds all that it names. Not for a URL."""
        return Glob.parse(Path(self.name)).folder if self.kind == "glob" else Path(self.name)


def resolve(names: Sequence[str], *, base: Path, roots: Roots | None, may_be_gone: bool = False) -> list[Source]:
    """One source for each name, in order. With no `roots`, any path is allowed."""
    sources = []
    for name in names:
        try:
            sources.append(_resolve(name, base, roots))
        except UsageError as error:
            if not (may_be_gone and error.code == "path_not_found"):
                raise
            path = real_path(base / os.path.expanduser(name))
            sources.append(Source("glob" if has_wildcard(name) else "file", str(path), printable(path)))
    return sources


def show_url(url: str) -> str:
    parts = urlsplit(url)
    return scrub(printable(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.partition(';')[0]}"))


def _resolve(given: str, base: Path, roots: Roots | None, *, may_be_part: bool = True) -> Source:
    # Pasted paths come with blanks and quotes around them.
    name = given.strip()
    name = quoted[2] if (quoted := _QUOTED.fullmatch(name)) else name
    if not name or "\0" in name:
        raise UsageError("bad_path", "A path is blank or holds a NUL.", "Name a file, a folder, a glob or a URL.")
    if roots and roots.from_client:
        base = roots.base_of(name.removeprefix("@"))
    if scheme := _SCHEME.match(name):
        if scheme[0].lower() != "file://":
            return _url(name, (scheme[1] or scheme[2]).lower())
        from urllib.request import url2pathname

        name = url2pathname(name[scheme.end() :].removeprefix("localhost"))
    elif os.path.lexists(base / given):
        name = given
    elif len(name) > MAX_PATH_CHARS or "\n" in name:
        # Not repeated in the message: it is some content, of any size, and may hold secrets.
        fix = "Give each path on its own. Save content to a file first, or give text to analyze_large."
        raise UsageError("bad_path", "A path is too long, or has several lines.", fix)
    spellings = [base / os.path.expanduser(spelling) for spelling in _spellings(name)]
    path = next(filter(os.path.lexists, spellings), None) or _lookalike(name, spellings, roots)
    if may_be_part and not os.path.lexists(path) and (split := split_part(name)):
        source = _resolve(split[0], base, roots, may_be_part=False)
        if source.kind != "file":
            raise bad_range(name, "a range can follow only one file's name", "Name each file, or leave the range out.")
        require_order(name, split[1])
        return replace(source, part=split[1])
    if has_wildcard(name) and not os.path.lexists(path):
        return _glob(name, path, roots)
    return _path(name, path, roots)


def _spellings(name: str) -> tuple[str, ...]:
    """As given; as a terminal escapes a dropped file; as a chat mentions one."""
    return name, _ESCAPED.sub(r"\1", name), name.removeprefix("@") or name


def _lookalike(name: str, spellings: list[Path], roots: Roots | None) -> Path:
    """The one path that reads like a name which does not exist, or else that name."""
    alike = sorted({path for spelling in set(spellings) for path in lookalikes(spelling)})
    if len(alike) == 1:
        return alike[0]
    # Outside the roots, an error must not tell what is there.
    if alike and not (roots and not all(roots.holding(real_path(path)) for path in alike)):
        message = f"{printable(name)} does not exist, and {len(alike)} names look like it."
        fix = f"Name one of them exactly: {', '.join(ascii(str(path)) for path in alike[:5])}."
        raise UsageError("path_not_found", message, fix, path=printable(name))
    return spellings[0]


def _url(url: str, scheme: str) -> Source:
    if scheme not in ("http", "https"):
        raise UsageError(
            "bad_url", f"A {scheme}: URL cannot be read.", "Give an http or https URL, or save the file and name it."
        )
    try:
        parts = urlsplit(url)
        valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("bad_url", "A URL has no valid host or port.", "Check its spelling.")
    if (split := split_part(url)) and split[1].unit == "page":
        require_order(show_url(url), split[1])
        return Source("url", url, show_url(url), part=split[1])
    return Source("url", url, show_url(url))


def _glob(name: str, pattern: Path, roots: Roots | None) -> Source:
    written = Glob.parse(pattern)
    glob = Glob(real_path(written.folder), written.parts)
    if roots and not roots.holding(glob.folder):
        raise roots.refusal(name)
    if glob.parts in _EVERYTHING:
        return Source("folder", str(glob.folder), printable(glob.folder), str(written.folder))
    if next(glob.matches(), None) is None:
        raise UsageError(
            "path_not_found",
            f"Nothing matches {printable(name)} in {printable(glob.folder)}.",
            "A pattern cannot leave files out: name the ones to read."
            if name.startswith("!")
            else "Check the pattern; `**/` reaches into folders.",
            path=printable(name),
        )
    whole = glob.folder.joinpath(*glob.parts)
    return Source("glob", str(whole), printable(whole), str(pattern))


def _path(name: str, path: Path, roots: Roots | None) -> Source:
    real = real_path(path)
    if roots and not roots.holding(real):
        from gembridge.sources.formats.images import is_image

        if not (roots.images_anywhere and is_image(real)):
            raise roots.refusal(name)
    shown = printable(name)
    try:
        # Not `real`: what /dev/stdin or a shell's `<(...)` resolves to has no name.
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        fix = "Check its spelling." + ("" if Path(name).is_absolute() else f" It was looked for at {printable(real)}.")
        if holder := next(filter(os.path.isfile, path.parents), None):
            fix = f"{printable(holder.name)} is a file. If it is an archive, name that: all its members are read."
        raise UsageError("path_not_found", f"{shown} does not exist.", fix, path=shown) from None
    except OSError as error:
        message = f"{shown} cannot be read: {error.strerror}."
        raise UsageError("unreadable_file", message, "Check the path and its permissions.", path=shown) from None
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise UsageError(
            "not_a_file",
            f"{shown} is a pipe, socket or device.",
            "Save its content to a file, or pipe it to `gembridge ask QUESTION -`.",
            path=shown,
        )
    return Source("folder" if stat.S_ISDIR(mode) else "file", str(real), printable(real), str(path))

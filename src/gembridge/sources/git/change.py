"""A change's files, as far as they are wanted and may be shown. Nothing is screened yet. It blocks."""

import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gembridge.screening.terminal import as_shown
from gembridge.sources.documents import EncodingDoubt, FileChange, Skipped
from gembridge.sources.formats.diffs import LARGEST_BYTES
from gembridge.sources.formats.kinds import HEAD_BYTES, kind_of
from gembridge.sources.formats.text import Decoder, GivenEncoding
from gembridge.sources.git.comparing import Edit, edits_between
from gembridge.sources.git.revisions import Comparison
from gembridge.sources.git.rules import Rules, is_rule_file
from gembridge.sources.git.running import Git
from gembridge.sources.git.versions import LINK, SUBMODULE, Changed, Version, changed_files, is_only_touched, load
from gembridge.sources.locate.exclude import summary_of
from gembridge.sources.locate.found import Found
from gembridge.sources.locate.globs import Glob
from gembridge.sources.locate.listing import anchor_of, is_lock_file, too_many_files
from gembridge.sources.locate.resolve import Source
from gembridge.sources.locate.roots import real_path
from gembridge.sources.printable import printable
from gembridge.sources.read import ReadPolicy


@dataclass(frozen=True)
class Side:
    label: str
    mode: str
    # UTF-8 with LF line ends.
    text: bytes = field(repr=False)
    doubt: EncodingDoubt | None


@dataclass(frozen=True)
class FileDiff:
    change: FileChange
    old: Side | None
    new: Side | None
    edits: list[Edit]


@dataclass(frozen=True)
class Committed:
    """A file that is not on disk as a commit has it."""

    path: str
    # None if the commit lacks it.
    content: Side | Skipped | None


class ChangeReader:
    """`sources` narrow the change."""

    def __init__(self, git: Git, sources: Sequence[Source], policy: ReadPolicy, environ: Mapping[str, str]) -> None:
        self._git = git
        self._policy = policy
        self._environ = environ
        self._cwd = real_path(policy.cwd)
        self._scopes = [
            (source.place, Glob.parse(Path(source.name)) if source.kind == "glob" else None) for source in sources
        ]

    def read(self, comparison: Comparison) -> list[FileDiff | Skipped]:
        everything = changed_files(self._git, comparison)
        everything = [one for one in everything if not is_only_touched(self._git.folder, one)]
        starts = {number: start for number, one in enumerate(everything) if (start := self._start(one.versions[0]))}
        exclude = self._policy.exclude
        found = {number: self._found(everything[number].versions[0], start) for number, start in starts.items()}
        dropped = {number for number, start in starts.items() if exclude and exclude.drops(found[number], start)}
        if len(wanted := starts.keys() - dropped) > self._policy.limits.max_files:
            raise too_many_files(self._policy.limits.max_files)
        # A new file may be any deleted one under another name, and what withholds that withholds it.
        has_new = any(not everything[number].old for number in wanted)
        compared = {n: one for n, one in enumerate(everything) if n in wanted or (has_new and not one.new)}
        versions = [
            version
            for n, one in enumerate(everything)
            for version in one.versions
            if n in compared or is_rule_file(version)
        ]
        load(self._git, versions, self._policy.limits.document_bytes)
        rules = Rules(self._git.folder, self._policy, versions)
        texts = {version: self._decoded(version) for version in versions}
        old = {n: _lines(one.old, texts[one.old]) for n, one in compared.items() if one.old}
        new = {n: _lines(one.new, texts[one.new]) for n, one in compared.items() if one.new}
        edits = edits_between(old, new, self._environ)
        renamed = {after: before for before, after in edits if before != after and after in wanted}

        items: list[FileDiff | Skipped] = []
        for number in sorted(wanted - set(renamed.values())):
            before = renamed.get(number, number)
            one = Changed(everything[before].old, everything[number].new)
            if _is_unchanged(one):
                continue
            label, start = found[number].label, starts[number]
            skips = (rules.withheld(version, label) for version in one.versions)
            if skip := next(filter(None, skips), None) or _unshown(one, texts, label, self._git.folder, start):
                items.append(replace(skip, private=self._is_private(one)))
            else:
                items += self._diffs(one, texts, edits.get((before, number), []), start, before in wanted)
        hides = any(self._is_private(everything[number]) for number in dropped)
        return [*items, *summary_of([found[number].label for number in sorted(dropped)], private=hides)]

    def unlike_disk(self, commit: str) -> Iterator[Committed]:
        top, exclude = self._git.folder, self._policy.exclude
        everything = [
            one for one in changed_files(self._git, Comparison(commit, None)) if not is_only_touched(top, one)
        ]
        wanted = [
            (one, found, start)
            for one in everything
            if (start := self._start(version := one.versions[0])) and version.mode != SUBMODULE
            if not exclude.drops(found := self._found(version, start), start)
            # A file that is named, such as a build's log, need not be in any commit.
            if one.old or top / version.path != start
        ]
        rule_files = [version for one in everything for version in one.versions if is_rule_file(version)]
        versions = list(dict.fromkeys([*rule_files, *(one.old for one, _, _ in wanted if one.old)]))
        load(self._git, versions, self._policy.limits.document_bytes)
        rules = Rules(top, self._policy, versions)
        for one, found, start in wanted:
            if not (old := one.old):
                yield Committed(found.real, None)
            elif skip := rules.withheld(old, found.label) or _unshown(
                Changed(old, old), texts := {old: self._decoded(old)}, found.label, top, start
            ):
                yield Committed(found.real, replace(skip, private=self._is_private(one)))
            elif decoded := texts[old]:
                yield Committed(found.real, Side(found.label, old.mode, *decoded))

    def _is_private(self, one: Changed) -> bool:
        return self._policy.private_patterns.match(*(self._git.folder / version.path for version in one.versions))

    def _diffs(
        self, one: Changed, texts: "_Texts", edits: list[Edit], start: Path, shows_old: bool
    ) -> Iterator[FileDiff | Skipped]:
        def side(version: Version | None) -> Side | None:
            decoded = version and texts[version]
            return Side(self._found(version, start).label, version.mode, *decoded) if version and decoded else None

        old, new = side(one.old) if shows_old else None, side(one.new)
        if new and not shows_old:
            # It was moved here from a place that was not asked for.
            edits = [Edit(range(0), range(len(lines_of(new.text))))] if new.text else []
        names = tuple(dict.fromkeys(each.label for each in (new, old) if each))
        paths = tuple(dict.fromkeys(printable(self._git.folder / version.path) for version in one.versions))
        if old and new and not edits and (old.label, old.mode) == (new.label, new.mode):
            yield Skipped(new.label, "only its line ends or its encoding changed", private=self._is_private(one))
        else:
            yield FileDiff(FileChange(names, paths), old, new, edits)

    def _start(self, version: Version) -> Path | None:
        """The innermost of the sources that holds it."""
        path = self._git.folder / version.path
        starts = (
            place for place, glob in self._scopes if path.is_relative_to(place) and (not glob or glob.holds(path))
        )
        return max(starts, key=lambda start: len(start.parts), default=None)

    def _found(self, version: Version, start: Path) -> Found:
        """With the label that the file itself has when `start` is read."""
        path, anchor = self._git.folder / version.path, anchor_of(start, self._policy.roots, self._cwd)
        if not path.is_relative_to(anchor):
            anchor = anchor_of(self._start(version) or path, self._policy.roots, self._cwd)
        return Found(str(path), anchor, "walked")

    def _decoded(self, version: Version) -> tuple[bytes, EncodingDoubt | None] | None:
        """None if it is not a text that can be compared."""
        data, name = version.data, self._policy.encoding
        if version.problem or version.mode in (LINK, SUBMODULE) or version.size > LARGEST_BYTES:
            return None
        if data and kind_of(data[:HEAD_BYTES]) != "text":
            return None
        given = GivenEncoding(name, forced=False) if name else None
        # ASCII that is misread as UTF-16 would pass screening, and could be turned back.
        decoder = Decoder(io.BytesIO(data), len(data), given if given and given.keeps_ascii else None)
        return as_shown(b"".join(decoder)), decoder.doubt


_Texts = Mapping[Version, tuple[bytes, EncodingDoubt | None] | None]


def lines_of(text: bytes) -> list[bytes]:
    """With their line ends, since the last may lack one."""
    return io.BytesIO(text).readlines()


def _lines(version: Version, decoded: tuple[bytes, EncodingDoubt | None] | None) -> list[bytes]:
    return (
        lines_of(decoded[0])
        if decoded
        else [hashlib.sha256(version.data or version.path.encode(errors="replace")).digest()]
    )


def _is_unchanged(one: Changed) -> bool:
    old, new = one.old, one.new
    if not (old and new) or new.problem or new.mode == SUBMODULE or old.size > LARGEST_BYTES:
        return False
    return (old.path, old.mode, old.data) == (new.path, new.mode, new.data)


def _unshown(one: Changed, texts: _Texts, label: str, top: Path, start: Path) -> Skipped | None:
    how = "added" if not one.old else "deleted" if not one.new else "changed"
    for version in one.versions:
        if version.problem:
            return Skipped(label, version.problem, lost=True)
        if version.mode in (LINK, SUBMODULE):
            return Skipped(label, f"link, {how}" if version.mode == LINK else f"submodule, {how}: name it to see how")
        if not texts[version] and version.size > LARGEST_BYTES and kind_of(version.data[:HEAD_BYTES]) == "text":
            return Skipped(label, f"{how}, and too large to compare", lost=True)
        if not texts[version]:
            return Skipped(label, f"not a text file, {how}")
        if is_lock_file(version.path.rpartition("/")[2]) and top / version.path != start:
            return Skipped(label, f"lock file, {how}")
    return None

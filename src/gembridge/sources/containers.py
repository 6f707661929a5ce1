"""An archive, or mail with attachments, as a folder: which members are read, in what order, and within what limits."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from gembridge.screening import Screener, scrub
from gembridge.screening.credentials import is_credential_path
from gembridge.settings.config import MIB, InputLimits
from gembridge.sources.documents import Skipped
from gembridge.sources.formats.compression import BrokenStream
from gembridge.sources.formats.members import Member
from gembridge.sources.inputs import Input, check_total
from gembridge.sources.labels import LONGEST_LABEL, Labels
from gembridge.sources.locate.exclusions import EXCLUDED, RULE_FILES, RuleFiles, outermost_excluded
from gembridge.sources.locate.listing import is_lock_file, too_many_files
from gembridge.sources.locate.order import in_order, natural
from gembridge.sources.locate.walk import VERSION_CONTROL
from gembridge.sources.printable import printable
from gembridge.sources.unreadable import Unreadable, damaged, too_large, unpacks_too_large

_SEPARATOR = re.compile(r"[/\\]")
# macOS keeps each file's Finder information there.
_UNLISTED = VERSION_CONTROL | {"__MACOSX"}
_LARGEST_RULES = 1 << 20
_DEEPEST_FOLDER = 100
_PLAUSIBLE_GROWTH = 100


class Allowance:
    """What is left of the limits on one input, for all the archives in it together."""

    def __init__(self, limits: InputLimits, input_size: int) -> None:
        self._limits = limits
        # An archive of logs may hold as much as a folder. One that grows beyond all reason is stopped sooner.
        self._most_bytes = int(max(limits.max_unpacked_mb * MIB, _PLAUSIBLE_GROWTH * input_size))
        self._bytes = self._files = 0
        # Once it is, the whole input is refused, and not only the member that was being read.
        self.is_spent = False

    def unpack(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._most_bytes:
            self.is_spent = True
            raise unpacks_too_large(self._most_bytes)
        check_total(self._bytes, self._limits)

    def count_file(self) -> None:
        self._files += 1
        if self._files > self._limits.max_files:
            raise too_many_files(self._limits.max_files)


@dataclass(frozen=True)
class Chosen:
    member: Member
    label: str
    # Where it would be if its container were a folder, and the rules that would hold there.
    place: str
    rule_files: RuleFiles


@dataclass(frozen=True)
class Nesting:
    """Where in an input some bytes lie."""

    # Their path, if each container were a folder.
    place: str
    allowance: Allowance
    labels: Labels
    # The input was named by path or glob, and not met in a folder.
    opens_archives: bool
    containers: int = 0
    # Those inside the innermost container.
    compressions: int = 0


def unopened(item: Input, nesting: Nesting) -> Skipped:
    what = "the file that it is attached to" if nesting.containers else "it"
    return Skipped(item.label, f"archive in a folder: name {what} by path or glob to read it", kind="archive")


def ended_early(item: Input, problem: str) -> Skipped:
    return Skipped(item.label, f"the rest of it: it is {problem}, and was read as far as it goes", lost=True)


@dataclass(frozen=True)
class Container:
    item: Input
    nesting: Nesting
    limits: InputLimits
    screener: Screener

    def choose(self, members: Iterable[Member]) -> list[Chosen | Skipped]:
        """In a folder's order. Refuses an archive that would unpack to too much, before any of it is read."""
        folders: dict[tuple[str, ...], dict[str, list[Member]]] = defaultdict(lambda: defaultdict(list))
        for member in members:
            self.nesting.allowance.count_file()
            *folder, name = [part for part in _SEPARATOR.split(member.name) if part not in ("", ".", "..")] or ["file"]
            if len(folder) > _DEEPEST_FOLDER:
                raise damaged("archive")
            if _UNLISTED.isdisjoint([*folder, name]):
                folders[tuple(folder)][name].append(member)
        chosen = list(dict.fromkeys(self._judged(folders)))
        self.nesting.allowance.unpack(
            sum(one.member.size for one in chosen if isinstance(one, Chosen) and one.member.is_packed)
        )
        return chosen

    def _judged(self, folders: dict[tuple[str, ...], dict[str, list[Member]]]) -> Iterator[Chosen | Skipped]:
        own_rules = {folder: tuple(self._rule_files(folder, names)) for folder, names in folders.items()}
        for folder in sorted(folders, key=lambda folder: list(map(natural, folder))):
            above = (own_rules.get(folder[:depth], ()) for depth in range(len(folder) + 1))
            rule_files = sum(above, self.item.rule_files)
            for name in in_order({name: same[0].modified for name, same in folders[folder].items()}):
                path = "/".join([*folder, name])
                if excluded := outermost_excluded(rule_files, self.nesting.place, path):
                    yield Skipped(self._label(excluded), EXCLUDED)
                    continue
                for member in folders[folder][name]:
                    label, place = self.nesting.labels.claim(self._label(path)), f"{self.nesting.place}/{path}"
                    yield self._skip(member, label, path) or Chosen(member, label, place, rule_files)

    def _skip(self, member: Member, label: str, path: str) -> Skipped | None:
        max_file = int(self.limits.max_file_mb * MIB)
        if self.screener.enabled and is_credential_path(path):
            return Skipped(label, "credential file", withheld=True)
        if member.problem:
            return Skipped(label, member.problem, lost=member.lost)
        if is_lock_file(os.path.basename(path)):
            return Skipped(label, "lock file")
        if member.size > max_file:
            return Skipped(label, too_large(member.size, max_file).reason, lost=True)
        return None

    def _label(self, path: str) -> str:
        return f"{self.item.label}/{scrub(printable(path), self.screener.known)[-LONGEST_LABEL:].lstrip('/')}"

    def _rule_files(self, folder: tuple[str, ...], names: dict[str, list[Member]]) -> Iterator[tuple[str, bytes]]:
        for name in RULE_FILES:
            for member in names.get(name, ()):
                if not member.lost and member.size <= _LARGEST_RULES:
                    self.nesting.allowance.unpack(member.size)
                    with suppress(BrokenStream):
                        yield "/".join([self.nesting.place, *folder, name]), b"".join(member.pieces())
                        continue
                reason = f"the {name} in it is damaged, so what that lists cannot be left out"
                raise Unreadable("damaged_file", reason, "Unpack it, and name the folder.")

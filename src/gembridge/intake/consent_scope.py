"""Decide whether earlier consents and refusals cover what is about to be sent. It blocks; call it in a thread."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

from gembridge.errors import GembridgeError
from gembridge.intake.sending import Sending, Subject
from gembridge.screening.credentials import is_credential_file
from gembridge.settings import Settings
from gembridge.sources.formats.kinds import HEAD_BYTES, kind_of
from gembridge.sources.locate.found import Found
from gembridge.sources.locate.listing import list_files, open_regular
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.resolve import Source
from gembridge.sources.locate.roots import Roots
from gembridge.sources.locate.walk import is_ignored
from gembridge.sources.printable import printable
from gembridge.store import blobs, consents
from gembridge.store.consents import Consent, Stage, key_of
from gembridge.store.database import Store

# New files are asked about again when they add this many tokens, or as many as were agreed to.
MOST_NEW_TOKENS = 20_000
_BYTES_A_TOKEN = 4
# In a listing: the notice was for whatever the Gemini CLI finds in the folder.
_ALL = "*"
# In a listing, before the path of a file whose diff was agreed to.
_DIFF = "diff "


# When each no lapses, by the key of what was refused.
_Refusals: TypeAlias = dict[str, float]


@dataclass(frozen=True)
class Verdict:
    covered: bool
    # What the person has said no to, and not yes since.
    declined: list[str]


class ConsentScope:
    def __init__(self, settings: Settings, store: Store, roots: Roots | None, to: str = "") -> None:
        """For what goes `to` one place, as in `Sending`. A no holds for every place."""
        self._settings = settings
        self._store = store
        self._roots = roots
        self._allowed = tuple(key_of(printable(folder)) for folder in roots.allowed) if roots and not to else ()
        # Of the keys of its consents. Google's have none.
        self._prefix = f"{key_of(to)[:-1]}:" if to else ""
        self._consents: dict[str, list[Consent]] = defaultdict(list)
        self._declined: dict[str, float] = {}
        for consent in store.run(consents.current, write=False):
            if consent.stage == "declined":
                self._declined[consent.key] = consent.expires_at
            elif consent.key.startswith(self._prefix):
                key = consent.key.removeprefix(self._prefix)
                self._consents[key].append(replace(consent, key=key))
        self._listing = cache(self._load_listing)
        self._files_of = cache(self._list_files)
        self._agreed_folders = cache(self._find_agreed_folders)

    def judge(self, sending: Sending, stages: Collection[Stage]) -> Verdict:
        # A notice is only for the sources that it named.
        named = {printable(source.name) for source in sending.sources} | {one.name for one in sending.subjects}
        unnamed_stages = set(stages) - {"noticed"}

        def valid(name: str, refusals: _Refusals, path: str = "") -> list[Consent]:
            return self._valid(name, stages if name in named else unnamed_stages, refusals, path)

        covered, declined = True, []
        urls = [Subject(source.name) for source in sending.sources if source.kind == "url"]
        for subject in (*sending.subjects, *urls):
            place = printable(subject.place) if subject.place else ""
            if place and key_of(place).startswith(self._allowed):
                continue
            refusals = self._refusals(subject.name) | self._refusals(place, within=not subject.withholds)
            changed = (path for path in subject.changed if not key_of(path).startswith(self._allowed))
            refused = [path for path in changed if self._declined and self.is_declined(Path(path))]
            refusals |= {key: until for path in refused for key, until in self._refusals(path).items()}
            root = self._roots.holding(Path(place)) if self._roots else None
            wider = self._agreed_folders(place) if subject.is_folder else []
            names = [subject.name, *(one.name for one in wider if not is_ignored(Path(place), Path(one.name), root))]
            found = [
                one for name in names for one in valid(name, refusals if subject.is_folder else _as_one(refusals, name))
            ]
            if not found or (subject.is_folder and not self._covers_agent(subject, found)):
                covered = False
                declined += (refused or [place or "a URL or upload"]) if refusals else []
            elif subject.changed and not self._covers_change(subject, found, refused):
                covered = False
                declined += refused

        agreed: set[str] = set()
        new_tokens = 0
        for path, tokens in sending.files.tokens.items():
            if key_of(path).startswith(self._allowed) or valid(path, refusals := self._refusals(path)):
                continue
            listings = {
                consent.listing
                for source in self._reaching(path, sending)
                for consent in valid(printable(source.name), refusals, path)
                if self._listing(consent.listing) is not None and self._gives(source, path, sending)
            }
            agreed |= listings
            if not listings:
                covered = False
                declined += [path] if refusals else []
            elif not any(path in (self._listing(listing) or ()) for listing in listings):
                new_tokens += tokens
        shown = {path: tokens for listing in agreed for path, tokens in (self._listing(listing) or {}).items()}
        return Verdict(covered and not _has_grown(new_tokens, shown), declined)

    def remember(self, sending: Sending, stage: Stage, seconds: float) -> None:
        names = [source.name if source.kind == "url" else printable(source.name) for source in sending.sources]
        names += [subject.name for subject in sending.subjects]
        shown, listing = dict(sending.files.tokens), ""
        for subject in (subject for subject in sending.subjects if subject.is_folder and stage != "declined"):
            files = self._files_for_cli(subject)
            shown[_ALL] = 0
            shown |= {path: file.size // _BYTES_A_TOKEN for path, file in files.items() if not self._refusals(path)}
        changed = {path: tokens for subject in sending.subjects for path, tokens in subject.changed.items()}
        if stage == "declined":
            shown |= changed
            # A no holds for the files, whatever they are called next time.
            names += [printable(subject.place) for subject in sending.subjects if subject.place]
            folders = tuple(os.path.join(name, "") for name in names)
            names += [path for path in shown if not path.startswith(folders)]
        elif changed or shown != sending.files.tokens or any(one.kind in ("folder", "glob") for one in sending.sources):
            shown |= {_DIFF + path: tokens for path, tokens in changed.items()}
            listing = blobs.put(self._store, json.dumps(shown).encode())
        keys = {("" if stage == "declined" else self._prefix) + key_of(name) for name in names}
        self._store.run(lambda tx: consents.record(tx, keys, stage, seconds, listing), write=True)

    def _files_for_cli(self, folder: Subject) -> dict[str, Found]:
        files, private = (
            self._files_of(Source("folder", str(folder.place), folder.name)),
            PrivatePatterns.of(self._settings),
        )
        return {path: file for path, file in files.items() if not private.match(path)}

    def is_declined(self, file: Path) -> bool:
        """Whether the person has said no to a file, and not yes since."""
        if not self._declined:
            return False
        path = printable(file)
        if key_of(path).startswith(self._allowed) or not (refusals := self._refusals(path)):
            return False
        names = [path, *(folder.name for folder in self._agreed_folders(os.path.dirname(path)))]
        return not any(self._valid(name, ["approved"], refusals, path) for name in names)

    def _covers_change(self, diff: Subject, found: list[Consent], refused: list[str]) -> bool:
        """As for a folder, a few more files ask nothing. A declined one must have been in the diff that was shown."""
        listed = (one for consent in found for one in (self._listing(consent.listing) or {}).items())
        shown = {name.removeprefix(_DIFF): tokens for name, tokens in listed if name.startswith(_DIFF)}
        new_tokens = sum(tokens for path, tokens in diff.changed.items() if path not in shown)
        return shown.keys() >= set(refused) and not _has_grown(new_tokens, shown)

    def _covers_agent(self, folder: Subject, found: list[Consent]) -> bool:
        """A yes to an analysis of the folder covers no media, and no more new files than it would for an analysis."""
        listings = [self._listing(consent.listing) or {} for consent in found]
        if any(_ALL in listing for listing in listings):
            return True
        shown = {path: tokens for listing in listings for path, tokens in listing.items()}
        files, new_tokens = self._files_for_cli(folder), 0
        for path in files.keys() - shown.keys():
            with suppress(OSError), open_regular(Path(path)) as file:
                kind = kind_of(file.read(HEAD_BYTES))
                if kind in ("image", "audio", "video"):
                    return False
                is_read = kind != "binary" and not is_credential_file(Path(path))
                new_tokens += files[path].size // _BYTES_A_TOKEN if is_read else 0
        return not _has_grown(new_tokens, shown)

    def _refusals(self, name: str, *, within: bool = False) -> _Refusals:
        """The refusals of this name and of the folders above it. With `within`, also those of anything below it."""
        if not (name and self._declined):
            return {}
        key = key_of(name)
        keys = [key[: end + 1] for end, char in enumerate(key) if char == "/"]
        keys += [other for other in self._declined if other.startswith(key)] if within else []
        return {key: self._declined[key] for key in keys if key in self._declined}

    def _valid(self, name: str, stages: Collection[Stage], refusals: _Refusals, path: str) -> list[Consent]:
        """After a no, only the person's own later yes counts, and only one whose question named what they refused."""
        return [
            consent
            for consent in self._consents.get(key_of(name), ())
            if consent.stage in stages
            and all(
                consent.stage == "approved"
                and consent.expires_at > until
                and (consent.key.startswith(key) or path in (self._listing(consent.listing) or ()))
                for key, until in refusals.items()
            )
        ]

    def _reaching(self, path: str, sending: Sending) -> Iterator[Source]:
        """The sources whose consent might cover a file."""
        yield from (source for source in sending.sources if source.kind in ("glob", "folder"))
        yield from self._agreed_folders(os.path.dirname(path))

    def _find_agreed_folders(self, folder: str) -> list[Source]:
        folders = map(str, (Path(folder), *Path(folder).parents))
        return [Source("folder", name, name) for name in folders if key_of(name) in self._consents]

    def _gives(self, source: Source, path: str, sending: Sending) -> bool:
        if len(sending.sources) == 1 and source == sending.sources[0]:
            return True
        file = self._files_of(source).get(path)
        return bool(file and not (source.kind == "folder" and file.reach == "walked" and path in sending.files.media))

    def _list_files(self, source: Source) -> dict[str, Found]:
        """By path."""
        most = self._settings.config.input.max_files
        try:
            files = list_files([source], roots=self._roots, cwd=self._settings.cwd, max_files=most)
        except GembridgeError:
            # Consent to a source that can no longer be listed covers no file.
            return {}
        return {printable(file.path): file for file in files if not file.problem}

    def _load_listing(self, digest: str) -> dict[str, int] | None:
        if not digest:
            return None
        try:
            listing: dict[str, int] = json.loads(blobs.get(self._store, digest))
        except GembridgeError as error:
            if error.code != "snapshot_gone":
                raise
            return None
        return listing


def _has_grown(new_tokens: int, shown: dict[str, int]) -> bool:
    return new_tokens > 0 and new_tokens >= min(sum(shown.values()), MOST_NEW_TOKENS)


def _as_one(refusals: _Refusals, name: str) -> _Refusals:
    """Merge the refusals into one: the notice named the subject's place, so a later yes overrides them all."""
    return {key_of(name): max(refusals.values())} if refusals else {}

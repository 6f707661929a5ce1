"""Where an input's tokens lie, and the `exclude` that would leave out what nobody wrote by hand. It blocks."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from typing import NamedTuple

from gembridge.corpus.documents import Corpus
from gembridge.corpus.search.languages import language_of
from gembridge.corpus.search.roles import Role, role_by_content, role_of
from gembridge.corpus.texts import Texts
from gembridge.errors import JsonObject

_SHOWN, _MOST_PATTERNS = 5, 8
# Only so many of the heaviest files are opened, to see whether they are generated or minified.
_OPENED, _HEAD_BYTES = 200, 1 << 14
_NOISE = (Role.GENERATED, Role.MINIFIED, Role.VENDORED, Role.TRANSLATION)
# A pattern that saves less of the input is not worth typing.
_LEAST_SHARE = 0.002
# A folder with more than this share of the input is shown by its subfolders.
_MOST_OF_THE_INPUT = 0.5
_ENDING = re.compile(r"(?:[.-]min|_pb2|\.pb|[._]generated)?\.\w{1,10}$")
_SPECIAL = re.compile(r"[\\*?\[{ !#]")


class Weight(NamedTuple):
    name: str
    # Of all the tokens of text.
    share: float


@dataclass(frozen=True)
class Weights:
    folders: tuple[Weight, ...] = ()
    kinds: tuple[Weight, ...] = ()
    exclude: tuple[str, ...] = ()
    # What the files that `exclude` leaves out are, and their share.
    roles: tuple[str, ...] = ()
    saved: float = 0

    @property
    def json(self) -> JsonObject:
        shown = {
            "heaviest_folders": [{"path": name, "share": round(share, 3)} for name, share in self.folders],
            "heaviest_kinds": [{"kind": name, "share": round(share, 3)} for name, share in self.kinds],
            "suggested_exclude": list(self.exclude),
            "suggested_exclude_share": round(self.saved, 3),
        }
        return {name: value for name, value in shown.items() if value}


def weights_of(corpus: Corpus, texts: Texts) -> Weights:
    tokens: Counter[str] = Counter()
    for document in corpus.documents:
        tokens[document.label] += round(document.text.tally.text_tokens) if document.text else 0
    if len(tokens) < 2 or not (total := tokens.total()):
        return Weights()
    shares = {label: count / total for label, count in tokens.items()}
    kinds: dict[str, float] = {}
    for label, share in shares.items():
        kind = f"*{suffix}" if (suffix := posixpath.splitext(label)[1]) else posixpath.basename(label)
        kinds[kind] = kinds.get(kind, 0) + share
    # Someone who names `vendor/lib` asks about that library.
    shared = os.path.commonprefix(list(shares)).rfind("/") + 1  # noqa: RUF071
    noise = _noise(corpus, texts, shares, shared)
    patterns = _patterns(noise, shares, shared)
    left_out = [label for labels in patterns.values() for label in labels]
    # It is no advice to leave out everything.
    if len(left_out) == len(shares):
        return Weights(_folders(shares), _heaviest(kinds))
    roles = tuple(dict.fromkeys(noise[label].value for label in left_out))
    return Weights(_folders(shares), _heaviest(kinds), tuple(patterns), roles, sum(map(shares.__getitem__, left_out)))


def _heaviest(shares: Mapping[str, float]) -> tuple[Weight, ...]:
    return tuple(Weight(name, shares[name]) for name in nlargest(_SHOWN, shares, key=shares.__getitem__))


def _folders_above(label: str, start: int = 0) -> Iterator[str]:
    """The outermost first, each with a slash at its end."""
    while start := label.find("/", start) + 1:
        yield label[:start]


def _folders(shares: Mapping[str, float]) -> tuple[Weight, ...]:
    """None of them holds another."""
    folders: dict[str, float] = {}
    for label, share in shares.items():
        for folder in _folders_above(label):
            folders[folder] = folders.get(folder, 0) + share
    parents = {folder: folder[: folder.rfind("/", 0, -1) + 1] for folder in folders}
    opened = {""}
    for folder in sorted(folders, key=len):
        inside = (folders[one] for one in folders if parents[one] == folder)
        if parents[folder] in opened and folders[folder] > _MOST_OF_THE_INPUT and sum(inside) > folders[folder] / 2:
            opened.add(folder)
    return _heaviest({one: share for one, share in folders.items() if parents[one] in opened and one not in opened})


def _noise(corpus: Corpus, texts: Texts, shares: Mapping[str, float], shared: int) -> dict[str, Role]:
    stored = {one.label: one.text for one in corpus.documents if one.text}
    heaviest = set(nlargest(_OPENED, stored, key=shares.__getitem__))
    noise = {}
    for label, text in stored.items():
        language = language_of(label)
        by_content = role_by_content(texts.read(text.digest, 0, _HEAD_BYTES), language) if label in heaviest else None
        if (role := role_of(label[shared:], language, by_content)) in _NOISE:
            noise[label] = role
    return noise


def _patterns(noise: Mapping[str, Role], shares: Mapping[str, float], shared: int) -> dict[str, list[str]]:
    """With the files that each leaves out. None leaves out a file that is not noise."""
    # A vendored library's licence has a role of its own, and must not keep its folder in.
    wanted = [label for label in shares if label not in noise and not _is_vendored(label[shared:])]
    needed = {one for label in wanted for one in _candidates(label, shared)}
    patterns: dict[str, list[str]] = {}
    for label in noise:
        if pattern := next((one for one in _candidates(label, shared) if one not in needed), None):
            patterns.setdefault(pattern, []).append(label)
    saved = {pattern: sum(map(shares.__getitem__, labels)) for pattern, labels in patterns.items()}
    best = nlargest(_MOST_PATTERNS, saved, key=saved.__getitem__)
    return {pattern: patterns[pattern] for pattern in best if saved[pattern] >= _LEAST_SHARE}


def _is_vendored(label: str) -> bool:
    return role_of(f"{posixpath.dirname(label)}/a.c", "c", None) is Role.VENDORED


@lru_cache(maxsize=256)
def _marks_noise(ending: str) -> bool:
    return role_of(f"a{ending}", "", None) in _NOISE


def _candidates(label: str, shared: int) -> Iterator[str]:
    """The patterns that match a file, the widest first."""
    if (ending := _ENDING.search(label)) and _marks_noise(ending[0]):
        yield f"*{ending[0]}"
    for path in (*_folders_above(label, shared), label):
        escaped = _SPECIAL.sub(r"\\\g<0>", path)
        yield escaped if "/" in path[:-1] and not path.startswith("-") else f"/{escaped}"

"""Remove the texts that have not been used for too long, and then the least recently used, down to the size limit.

What is derived from a text, such as its search index, counts as part of it and goes with it.
"""

import os
import time
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.texts import DRAFT
from gembridge.settings.config import MIB, Retention

if TYPE_CHECKING:
    from gembridge.store.database import Store

# How long a text is kept that nobody went on to ask about, or that came from no file.
UNASKED_SECONDS = 3600
_DAY = 86_400


class _Text(NamedTuple):
    """They sort in the order in which they go."""

    was_asked: bool
    used_at: float
    name: str
    size: int


def prune_corpus(corpus: CorpusFolder, store: "Store", keep: Retention, *, dry: bool = False) -> int:
    """Returns how many texts went. Removing a file needs no room, so this works on a full disk. It blocks."""
    from gembridge.store import blobs

    now, asked = time.time(), corpus.index.asked()
    indexes = _listed(corpus.derived.folder, {})
    texts = sorted(_with_indexes(_listed(corpus.texts.folder, asked), indexes))
    # In this order: a call that ends meanwhile has handed its texts to a job.
    in_use_since = corpus.in_use_since()
    held, running, blob_bytes = store.run(blobs.holdings, write=False) if texts else (set(), set(), 0)
    excess = sum(text.size for text in texts) + blob_bytes * store.is_local - keep.blob_mb * MIB
    remaining = set()
    for text in texts:
        is_wanted = (
            excess <= 0
            and (_kept_until(text, asked, keep) > now or text.name in held)
            and not text.name.startswith(DRAFT)
        )
        is_needed = text.name in running or text.used_at >= in_use_since
        if is_wanted or is_needed or not (dry or _remove(corpus.texts.folder, text)):
            remaining.add(text.name)
        else:
            excess -= text.size
    for index in () if dry else indexes:
        if _indexed_text(index) not in remaining:
            _remove(corpus.derived.folder, index)
    if not dry and (len(remaining) < len(texts) or not texts):
        # Texts may have come meanwhile.
        present = {text.name for text in _listed(corpus.texts.folder, asked)}
        corpus.index.forget(present, read_before=now - keep.text_days * _DAY)
    return len(texts) - len(remaining)


def remove_texts(corpus: CorpusFolder, store: "Store", digests: Container[str]) -> None:
    """With all that is derived from them, unless a job, an upload or an open call needs one. It blocks."""
    from gembridge.store import blobs

    texts, in_use_since = _listed(corpus.texts.folder, {}), corpus.in_use_since()
    held, _, _ = store.run(blobs.holdings, write=False)
    unneeded = (text for text in texts if text.name in digests and text.name not in held)
    removed = {text.name for text in unneeded if text.used_at < in_use_since and _remove(corpus.texts.folder, text)}
    for index in _listed(corpus.derived.folder, {}):
        if _indexed_text(index) in removed:
            _remove(corpus.derived.folder, index)
    if removed:
        corpus.index.forget({text.name for text in _listed(corpus.texts.folder, {})}, read_before=0)


def may_need_pruning(corpus: CorpusFolder, keep: Retention) -> bool:
    """Without opening the store, which takes longer than a search. It blocks."""
    now, asked = time.time(), corpus.index.asked()
    texts = _listed(corpus.texts.folder, asked)
    # The home's own files hold the store's blobs, if those are on this machine.
    files = (*texts, *_listed(corpus.derived.folder, {}), *_listed(os.fspath(corpus.path.parent), {}))
    is_too_large = sum(file.size for file in files) > keep.blob_mb * MIB
    return is_too_large or any(_kept_until(text, asked, keep) <= now for text in texts)


def _kept_until(text: _Text, asked: dict[str, float], keep: Retention) -> float:
    return max(text.used_at + UNASKED_SECONDS, asked.get(text.name, 0) + keep.text_days * _DAY)


def _with_indexes(texts: list[_Text], indexes: list[_Text]) -> list[_Text]:
    sizes = Counter[str]()
    for index in indexes:
        sizes[_indexed_text(index)] += index.size
    return [text._replace(size=text.size + sizes[text.name]) for text in texts]


def _indexed_text(index: _Text) -> str:
    return index.name.partition("-")[0]


def _listed(folder: str, asked: dict[str, float]) -> list[_Text]:
    texts = []
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                status = entry.stat()
                texts.append(_Text(entry.name in asked, status.st_mtime, entry.name, status.st_size))
    return texts


def _remove(folder: str, text: _Text) -> bool:
    """Unless it has been used since it was listed."""
    path = os.path.join(folder, text.name)
    try:
        if os.stat(path).st_mtime > text.used_at:
            return False
        os.unlink(path)
    except FileNotFoundError:
        pass
    except PermissionError:
        # Windows does not remove a file that is open.
        return False
    return True

"""Remove the texts that have not been used for too long, and then the least recently used, down to the size limit.

A text's search indexes count as part of it, and go with it.
"""

import os
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.texts import DRAFT
from gembridge.settings.config import MIB, Retention
from gembridge.store import blobs
from gembridge.store.database import Store
from gembridge.store.prune import DAY

# How long a text is kept that nobody went on to ask about, or that came from no file.
UNASKED_SECONDS = 3600


class _Text(NamedTuple):
    """They sort in the order in which they go."""

    was_asked: bool
    used_at: float
    name: str
    size: int


def prune_corpus(corpus: CorpusFolder, store: Store, keep: Retention, *, dry: bool = False) -> int:
    """Returns how many texts went. Removing a file needs no room, so this works on a full disk. It blocks."""
    now, asked = time.time(), corpus.index.asked()
    indexes, index_bytes = _listed(corpus.search_indexes, {}), Counter[str]()
    for index in indexes:
        index_bytes[_indexed_text(index)] += index.size
    texts = sorted(one._replace(size=one.size + index_bytes[one.name]) for one in _listed(corpus.texts.folder, asked))
    # In this order: a call that ends meanwhile has handed its texts to a job.
    in_use_since = corpus.in_use_since()
    held, running, blob_bytes = store.run(blobs.holdings, write=False) if texts else (set(), set(), 0)
    excess = sum(text.size for text in texts) + blob_bytes * store.is_local - keep.blob_mb * MIB
    remaining = set()
    for text in texts:
        until = max(text.used_at + UNASKED_SECONDS, asked.get(text.name, 0) + keep.text_days * DAY)
        is_wanted = excess <= 0 and (until > now or text.name in held) and not text.name.startswith(DRAFT)
        is_needed = text.name in running or text.used_at >= in_use_since
        if is_wanted or is_needed or not (dry or _remove(corpus.texts.folder, text)):
            remaining.add(text.name)
        else:
            excess -= text.size
    for index in () if dry else indexes:
        if _indexed_text(index) not in remaining:
            _remove(corpus.search_indexes, index)
    if not dry and (len(remaining) < len(texts) or not texts):
        # Texts may have come meanwhile.
        present = {text.name for text in _listed(corpus.texts.folder, asked)}
        corpus.index.forget(present, read_before=now - keep.text_days * DAY)
    return len(texts) - len(remaining)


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

"""What a search or a grep cannot see into, and must say so."""

from collections.abc import Sequence

from gembridge.corpus.lookups.finder import Finder
from gembridge.progress import listed
from gembridge.sources.documents import MediaDocument


def unsearched(finder: Finder, documents: Sequence[int] | None) -> str:
    """A sentence to add to a summary, or nothing."""
    everything = finder.corpus.documents
    each = everything if documents is None else (everything[number] for number in documents)
    labels = [one.label for one in each if isinstance(one, MediaDocument) and (one.scanned_pages or not one.text)]
    return f" Pictures, scans and recordings are not searched: {listed([*dict.fromkeys(labels)], 2)}." if labels else ""

"""A corpus's list of documents is itself stored by its content, so that a job need only name it. It blocks."""

from typing import Annotated, Any, TypeAlias

from pydantic import ConfigDict, Discriminator, Tag, TypeAdapter

from gembridge.corpus.documents import Corpus
from gembridge.corpus.texts import Stored, Texts
from gembridge.sources.documents import MediaDocument, Skipped, TextDocument


def _kind(document: Any) -> str:
    return (
        "media"
        if isinstance(document, MediaDocument) or (isinstance(document, dict) and "data" in document)
        else "text"
    )


_Document: TypeAlias = Annotated[
    Annotated[TextDocument[Stored], Tag("text")] | Annotated[MediaDocument[Stored], Tag("media")], Discriminator(_kind)
]
_MANIFEST = TypeAdapter(tuple[tuple[_Document, ...], tuple[Skipped, ...]], config=ConfigDict(defer_build=True))


def save(texts: Texts, corpus: Corpus) -> Stored:
    return texts.put(_MANIFEST.dump_json((corpus.documents, corpus.skipped), exclude_defaults=True), is_text=False)


def load(texts: Texts, digest: str) -> Corpus:
    return Corpus(*_MANIFEST.validate_json(texts.read(digest)))

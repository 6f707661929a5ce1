"""What is chosen once the input is read: ranges of lines, and the files of an archive or a patch. It blocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gembridge.corpus.documents import Corpus, Item
from gembridge.corpus.patch_rules import PatchRules
from gembridge.corpus.texts import Stored, Texts
from gembridge.sources.documents import Document, MediaDocument, Skipped, TextDocument
from gembridge.sources.inputs import Input
from gembridge.sources.locate.exclude import summary_of
from gembridge.sources.locate.exclusions import EXCLUDED
from gembridge.sources.locate.parts import Part, bad_range, united, within
from gembridge.sources.read import ReadPolicy


def chosen(item: Input, gave: list[Item], policy: ReadPolicy, texts: Texts) -> list[Item]:
    """Of what an input gave. A file is screened whole, so that a range cannot cut a secret from what marks it."""
    if item.lines:
        return list(_lines_of(item, gave, texts))
    if item.pages and not all(isinstance(one, Skipped) or _is_of_pdf(one, item.label) for one in gave):
        raise bad_range(item.label, "only a PDF has pages", "Name the whole file, or lines, as in `a.txt:10-20`.")
    # A change from git was narrowed before it was read.
    if item.origin == "diff":
        return gave
    exclude, gave = policy.exclude, list(PatchRules(policy, texts).applied(gave, is_walked=item.reach == "walked"))
    if not exclude:
        return gave
    by_verdict: dict[bool, list[Item]] = defaultdict(list)
    for one in gave:
        label = _label(one)
        named = item.label.count("/") + 1 if label.startswith(f"{item.label}/") else 0
        by_verdict[label != item.label and exclude.drops_path(label, named)].append(one)
    labels, hides = list(dict.fromkeys(map(_label, by_verdict[True]))), any(one.private for one in by_verdict[True])
    return [*by_verdict[False], *summary_of(labels, private=hides)]


def without_withheld(corpus: Corpus) -> Corpus:
    """Only its diff can tell that a file is `.env` under a new name, and then the file itself must stay too."""
    labels = {skip.path for skip in corpus.skipped if skip.withheld or skip.reason == EXCLUDED}
    documents = tuple(document for document in corpus.documents if document.label not in labels)
    return Corpus(documents, tuple(dict.fromkeys(corpus.skipped)))


def _label(item: Item) -> str:
    return item.path if isinstance(item, Skipped) else item.label


def _is_of_pdf(document: Document[Stored], label: str) -> bool:
    return document.label == label and any(mark.kind == "page" for mark in document.landmarks)


def _lines_of(item: Input, gave: Sequence[Item], texts: Texts) -> Iterator[Item]:
    for one in gave:
        if isinstance(one, Skipped):
            yield one
        elif isinstance(one, MediaDocument) or one.label != item.label or any(m.kind != "table" for m in one.landmarks):
            fix = "Name the whole file, or a PDF's pages, as in `report.pdf#page=4-6`."
            raise bad_range(item.label, "it is not a text with numbered lines", fix)
        else:
            yield from _parts(one, item.lines, texts)


def _parts(document: TextDocument[Stored], wanted: Sequence[Part], texts: Texts) -> Iterator[TextDocument[Stored]]:
    text = document.text
    parts, warnings = zip(*(within(document.label, part, text.lines) for part in wanted), strict=True)
    # A table's rows mean nothing without its header.
    header = [Part("line", 1, document.header.count(b"\n"))] if document.header else []
    for number, part in enumerate(united([*header, *parts])):
        start, end = texts.start_of_line(text, part.first), texts.start_of_line(text, part.last + 1)
        yield replace(
            document,
            text=texts.write(texts.pieces(text.digest, start, end)),
            first_line=part.first,
            landmarks=(),
            redactions=0 if number else document.redactions,
            warnings=sum(warnings, document.warnings),
        )

"""Word, PowerPoint, OpenDocument and EPUB files, and the way to the spreadsheets."""

import io
import posixpath
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from xml.parsers.expat import ExpatError

from gembridge.sources.formats.archives import Package, part_name
from gembridge.sources.formats.html import chapter_lines
from gembridge.sources.formats.numbering import LIST_ELEMENTS, STYLE_ELEMENTS, Numbering
from gembridge.sources.formats.prose import Attributes, Dialect, elements, read_prose
from gembridge.sources.formats.sheets import read_workbook
from gembridge.sources.formats.text import Extracted, Lines, decode
from gembridge.sources.unreadable import OLD_OFFICE, binary, damaged, encrypted

_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".emf", ".wmf", ".webp")
_BROKEN = (zipfile.BadZipFile, zlib.error, struct.error, ExpatError, EOFError, LookupError, ValueError, RuntimeError)
_OPEN_DOCUMENT = b"application/vnd.oasis.opendocument."


def _fixed(text: str) -> Callable[[Attributes], str]:
    return lambda _: text


def _numbered(form: str) -> Callable[[Attributes], str]:
    return lambda attributes: form.format(attributes.get("id", "")[:12])


_OFFICE = Dialect(
    roles={
        "t": "text",
        "p": "paragraph",
        "tc": "cell",
        "tr": "row",
        "gridSpan": "span",
        # A second copy for older programs, and text that tracked changes have moved or deleted.
        **dict.fromkeys(("Fallback", "moveFrom", "del"), "skipped"),
        # Tab stops, and former formats.
        **dict.fromkeys(("tabs", "tabLst", "pPrChange", "rPrChange", "tcPrChange"), "skipped"),
    },
    marks={
        "tab": _fixed("\t"),
        "ptab": _fixed("\t"),
        "br": _fixed("\n"),
        "cr": _fixed("\n"),
        "noBreakHyphen": _fixed("-"),
        "footnoteReference": _numbered("[^{}]"),
        "footnote": _numbered("[^{}]: "),
        "endnoteReference": _numbered("[^e{}]"),
        "endnote": _numbered("[^e{}]: "),
        "commentReference": _numbered("[^c{}]"),
        "comment": lambda attributes: f"[^c{attributes.get('id', '')}]: {attributes.get('author', 'comment')}: ",
    },
    raises={
        "r": lambda _: False,
        "vertAlign": lambda attributes: attributes.get("val") == "superscript",
        "rPr": lambda attributes: attributes.get("baseline", "0")[:1] not in "0-",
    },
)
# A chart's series is a row of its name, categories and values. A slide's comment is one bare element.
_CHART = Dialect({**_OFFICE.roles, "ser": "row", "pt": "paragraph", "v": "text"}, {})
_SLIDE_COMMENTS = Dialect({**_OFFICE.roles, "cm": "paragraph", "text": "text"}, {})
_WORD_PARTS = {
    **dict.fromkeys(("header", "footer", "footnotes", "endnotes", "comments", "diagramData"), _OFFICE),
    "chart": _CHART,
}
_SLIDE_PARTS = {"diagramData": _OFFICE, "chart": _CHART, "notesSlide": _OFFICE, "comments": _SLIDE_COMMENTS}
_TITLES = {"diagramData": "diagram", "notesSlide": "speaker notes"}
_OPEN_TEXT = Dialect(
    roles={
        "p": "paragraph",
        "h": "paragraph",
        "table-cell": "cell",
        "covered-table-cell": "cell",
        "table-row": "row",
        **dict.fromkeys(("tracked-changes", "binary-data", "creator", "creator-initials", "date-string"), "skipped"),
        **dict.fromkeys(("note-body", "annotation", "frame"), "cell"),
        "note-citation": "skipped",
    },
    marks={"s": _fixed(" "), "tab": _fixed("\t"), "line-break": _fixed("\n")},
    mixed=True,
)


def read_zip(data: bytes, limit: int) -> Extracted:
    try:
        package = Package(data, limit)
        mime_type = package.read("mimetype", 100).strip() if "mimetype" in package else b""
        if mime_type == b"application/epub+zip":
            return _epub(package)
        if mime_type.startswith(_OPEN_DOCUMENT):
            return _open_document(package, mime_type.removeprefix(_OPEN_DOCUMENT), data)
        if "[Content_Types].xml" in package:
            return _office(package, data)
    except _BROKEN as error:
        raise damaged("document or ZIP file") from error
    raise binary("ZIP archive")


def read_ole(data: bytes, limit: int) -> Extracted:
    """The container of Office 97, which also wraps newer files that have a password."""

    def holds(stream: str) -> bool:
        return f"{stream}\0".encode("utf-16-le") in data

    if holds("EncryptedPackage"):
        raise encrypted("Office document")
    if holds("WordDocument") or holds("PowerPoint Document"):
        raise binary(OLD_OFFICE)
    if holds("Workbook") or holds("Book"):
        return read_workbook(data, limit)
    raise binary() if holds("Root Entry") else damaged("Office document")


def _office(package: Package, data: bytes) -> Extracted:
    main = next((part for kind, part in _links(package, "").values() if kind == "officeDocument"), "")
    lines = Lines(package.limit)
    if main.startswith("xl/"):
        return read_workbook(data, package.limit)
    if main.startswith("word/"):
        read_prose(package.open(main), _with_numbering(package, main), lines.add)
        _add_linked(package, main, _WORD_PARTS, lines)
    elif main.startswith("ppt/"):
        slides = _links(package, main)
        # The list of sections names the slides again, by their own ids.
        listed = [slide["id"] for slide in elements(package.open(main), "sldId") if slide["id"] in slides]
        for number, link in enumerate(listed, 1):
            lines.begin("slide", number)
            read_prose(package.open(slides[link][1]), _OFFICE, lines.add)
            _add_linked(package, slides[link][1], _SLIDE_PARTS, lines)
    else:
        raise binary("ZIP archive")
    return lines.done(*_pictures(package))


def _links(package: Package, source: str) -> dict[str, tuple[str, str]]:
    """The kind and name of each part that `source` refers to, by the link's id."""
    folder, name = posixpath.split(source)
    listing = posixpath.join(folder, "_rels", f"{name}.rels")
    return {
        link["Id"]: (link["Type"].rpartition("/")[2], part_name(source, link["Target"]))
        for link in (elements(package.open(listing), "Relationship") if listing in package else ())
        if link.get("TargetMode") != "External"
    }


def _with_numbering(package: Package, main: str) -> Dialect:
    parts = {kind: part for kind, part in _links(package, main).values() if part in package}
    if "numbering" not in parts:
        return _OFFICE
    lists = elements(package.open(parts["numbering"]), *LIST_ELEMENTS)
    styles = elements(package.open(parts["styles"]), *STYLE_ELEMENTS) if "styles" in parts else []
    return replace(_OFFICE, marks={**_OFFICE.marks, **Numbering(lists, styles).marks})


def _add_linked(package: Package, source: str, dialects: dict[str, Dialect], lines: Lines) -> None:
    links = sorted(set(_links(package, source).values()))
    for wanted, dialect in dialects.items():
        found: list[str] = []
        for kind, part in links:
            if kind == wanted and part in package:
                read_prose(package.open(part), dialect, found.append)
        for line in (f"[{_TITLES.get(wanted, wanted)}]", *found) if found else ():
            lines.add(line)


def _open_document(package: Package, kind: bytes, data: bytes) -> Extracted:
    manifest = "META-INF/manifest.xml"
    if manifest in package and elements(package.open(manifest), "encryption-data"):
        raise encrypted("OpenDocument file")
    if kind.startswith(b"spreadsheet"):
        return read_workbook(data, package.limit)
    lines, numbers = Lines(package.limit), count(1)

    def begin_slide(_: Attributes) -> str:
        lines.begin("slide", next(numbers))
        return ""

    if kind.startswith(b"text"):
        read_prose(package.open("content.xml"), _OPEN_TEXT, lines.add)
        if "styles.xml" in package:  # Headers and footers.
            read_prose(package.open("styles.xml"), _OPEN_TEXT, lines.add)
    elif kind.startswith(b"presentation"):
        roles = {name: role for name, role in _OPEN_TEXT.roles.items() if name != "frame"}
        slides = replace(_OPEN_TEXT, roles=roles, marks={**_OPEN_TEXT.marks, "page": begin_slide})
        read_prose(package.open("content.xml"), slides, lines.add)
    else:
        raise binary("OpenDocument drawing or database")
    return lines.done(*_pictures(package))


def _epub(package: Package) -> Extracted:
    contents = elements(package.open("META-INF/container.xml"), "rootfile")[0]["full-path"]
    listed = elements(package.open(contents), "item", "itemref")
    parts = {item["id"]: part_name(contents, item["href"]) for item in listed if "href" in item}
    chapters = [parts[item["idref"]] for item in listed if "idref" in item]
    if "META-INF/encryption.xml" in package:
        # Many books scramble only their fonts.
        locked = elements(package.open("META-INF/encryption.xml"), "CipherReference")
        if {part_name("", part["URI"]) for part in locked}.intersection(chapters):
            raise encrypted("EPUB (DRM)")
    lines = Lines(package.limit)
    doubts = []
    for chapter in chapters:
        data = package.read(chapter)
        source = decode(io.BytesIO(data), len(data))
        if source.doubt:
            doubts.append(f"some letters of a chapter may be wrong: {source.doubt.warning}")
        if text := chapter_lines(source.text):
            lines.add(text.rstrip(b"\n"))
    return lines.done(*_pictures(package), *doubts[:1])


def _pictures(package: Package) -> tuple[str, ...]:
    pictures = package.count(*_PICTURES)
    return (f"its {pictures} picture(s) were not read; export it as a PDF to include them",) if pictures else ()

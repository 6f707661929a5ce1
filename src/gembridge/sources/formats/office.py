"""Word, PowerPoint, OpenDocument and EPUB files, and the way to the spreadsheets."""

import struct
import zipfile
import zlib
from xml.parsers.expat import ExpatError

from gembridge.sources.formats.archives import Package
from gembridge.sources.formats.epub import read_epub
from gembridge.sources.formats.ooxml.parts import Part
from gembridge.sources.formats.ooxml.slides import write_slides
from gembridge.sources.formats.ooxml.word import word_lines
from gembridge.sources.formats.opendocument.document import write_open_document
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.sheets import read_workbook
from gembridge.sources.formats.text import Extracted, Lines
from gembridge.sources.unreadable import OLD_OFFICE, binary, damaged, encrypted

_BROKEN = (zipfile.BadZipFile, zlib.error, struct.error, ExpatError, EOFError, LookupError, ValueError, RuntimeError)
_OPEN_DOCUMENT = b"application/vnd.oasis.opendocument."


def read_zip(data: bytes, limit: int, *, include_hidden: bool = False) -> Extracted:
    omissions = Omissions(include_hidden)
    try:
        package = Package(data, limit)
        mime_type = package.read("mimetype", 100).strip() if "mimetype" in package else b""
        if mime_type == b"application/epub+zip":
            return omissions.reported(read_epub(package, omissions))
        if mime_type.startswith(_OPEN_DOCUMENT):
            return _open_document(package, mime_type.removeprefix(_OPEN_DOCUMENT), data, omissions)
        if "[Content_Types].xml" in package:
            return _office(package, data, omissions)
    except _BROKEN as error:
        raise damaged("document or ZIP file") from error
    raise binary("ZIP archive")


def read_ole(data: bytes, limit: int, *, include_hidden: bool = False) -> Extracted:
    """The container of Office 97, which also wraps newer files that have a password."""

    def holds(stream: str) -> bool:
        return f"{stream}\0".encode("utf-16-le") in data

    if holds("EncryptedPackage"):
        raise encrypted("Office document")
    if holds("WordDocument") or holds("PowerPoint Document"):
        raise binary(OLD_OFFICE)
    if holds("Workbook") or holds("Book"):
        return read_workbook(data, limit, include_hidden=include_hidden)
    raise binary() if holds("Root Entry") else damaged("Office document")


def _office(package: Package, data: bytes, omissions: Omissions) -> Extracted:
    main = next(iter(Part(package).related("officeDocument")), Part(package))
    lines = Lines(package.limit)
    if main.name.startswith("xl/"):
        return read_workbook(data, package.limit, include_hidden=omissions.include_hidden)
    if main.name.startswith("word/"):
        for line in word_lines(main, omissions):
            lines.add(line)
    elif main.name.startswith("ppt/"):
        write_slides(main, omissions, lines)
    elif any(name.startswith(("word/", "ppt/", "xl/")) for name in package):
        raise damaged("document")
    else:
        raise binary("ZIP archive")
    return omissions.reported(lines.done())


def _open_document(package: Package, kind: bytes, data: bytes, omissions: Omissions) -> Extracted:
    manifest = "META-INF/manifest.xml"
    if manifest in package and b"encryption-data" in package.read(manifest):
        raise encrypted("OpenDocument file")
    if kind.startswith(b"spreadsheet"):
        return read_workbook(data, package.limit, include_hidden=omissions.include_hidden)
    if not kind.startswith((b"text", b"presentation")):
        raise binary("OpenDocument drawing or database")
    lines = Lines(package.limit)
    write_open_document(package, omissions, lines)
    return omissions.reported(lines.done())

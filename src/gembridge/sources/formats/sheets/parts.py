"""The XML parts of a workbook's package."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import IO
from xml.etree.ElementTree import Element, fromstring, iterparse

from gembridge.sources.formats.archives import Package, part_name
from gembridge.sources.formats.sheets.cells import SHEETS, Row, Sheet


def local(name: str) -> str:
    """Without its namespace, of which there are several for each format."""
    return name.rpartition("}")[2]


def attributes(element: Element) -> dict[str, str]:
    return {local(name): value for name, value in element.items()}


def tree(package: Package, name: str) -> Element:
    """Empty if there is no such part."""
    return fromstring(package.read(name)) if name in package else Element("missing")


def each(part: IO[bytes], *names: str) -> Iterator[Element]:
    """The elements with these names, each whole, and emptied afterwards so that a large part takes little memory."""
    endings = tuple(f"}}{name}" for name in names)
    for _, element in iterparse(part):
        if element.tag.endswith(endings) or element.tag in names:
            yield element
            element.clear()


def links(package: Package, source: str) -> dict[str, tuple[str, str]]:
    """By its id, the kind of each link from `source`, and the part or the outside address that it leads to."""
    folder, name = posixpath.split(source)
    found = {}
    for link in tree(package, posixpath.join(folder, "_rels", f"{name}.rels")):
        target = link.get("Target", "")
        target = target if link.get("TargetMode") == "External" else part_name(source, target)
        found[link.get("Id", "")] = (link.get("Type", "").rpartition("/")[2], target)
    return found


def with_rows(
    sheet: Sheet, package: Package, link: tuple[str, str] | None, rows: Callable[[Sheet, str], Iterable[Row]]
) -> Sheet:
    """`rows` reads the part that the link leads to. A sheet of another kind, or with no part, is counted as unread."""
    kind, part = link or ("", "")
    if kind in ("worksheet", "chartsheet") and part in package:
        sheet.rows = rows(sheet, part)
    else:
        sheet.unread[SHEETS] += 1
    return sheet


def is_on(value: str | None) -> bool:
    return value in ("1", "true")

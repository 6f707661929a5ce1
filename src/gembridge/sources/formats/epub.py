"""An EPUB's chapters, in reading order."""

import io
import re

from gembridge.sources.formats.archives import Package, part_name
from gembridge.sources.formats.html.parser import Parser
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.text import Extracted, Lines, decode
from gembridge.sources.formats.xml_tree import parse
from gembridge.sources.unreadable import encrypted

_STYLE_SHEET = re.compile(rb"""<link\b[^<>]{0,500}?href=["']([^"'<>]{1,500}?\.css)["']""", re.IGNORECASE)


def read_epub(package: Package, omissions: Omissions) -> Extracted:
    [root, *_] = parse(package.open("META-INF/container.xml")).descendants("rootfile")
    contents = parse(package.open(root.get("full-path")))
    parts = {
        item.get("id"): part_name(root.get("full-path"), item.get("href")) for item in contents.descendants("item")
    }
    chapters = [parts[item.get("idref")] for item in contents.descendants("itemref")]
    if "META-INF/encryption.xml" in package:
        # Many books scramble only their fonts.
        locked = parse(package.open("META-INF/encryption.xml")).descendants("CipherReference")
        if {part_name("", part.get("URI")) for part in locked}.intersection(chapters):
            raise encrypted("EPUB (DRM)")
    lines = Lines(package.limit)
    doubts = []
    for chapter in chapters:
        source = _decoded(package, chapter)
        if source.doubt:
            doubts.append(f"some letters of a chapter may be wrong: {source.doubt.warning}")
        parser = Parser(omissions, keep_lines=False, in_book=True)
        for link in dict.fromkeys(_STYLE_SHEET.findall(source.text)):
            if (name := part_name(chapter, link.decode())) in package:
                parser.styles.add(package.read(name).decode("utf-8-sig", "replace"))
        if text := parser.read(source.text):
            lines.add(text.rstrip(b"\n"))
    return lines.done(*doubts[:1])


def _decoded(package: Package, name: str) -> Extracted:
    data = package.read(name)
    return decode(io.BytesIO(data), len(data))

"""The words of a web page. Each stays on its line of the file, so that a citation opens at the right place."""

from collections.abc import Iterable
from dataclasses import replace

from gembridge.sources.formats.html.parser import Parser
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.text import Extracted


def read_page(source: Extracted, *, include_hidden: bool = False) -> Extracted:
    omissions = Omissions(include_hidden)
    parser = Parser(omissions, keep_lines=True)
    text = parser.read(source.text)
    if not text.strip() and (parser.code or not omissions.hidden):
        # An application's shell: its tags and scripts are all there is.
        return source
    losses = _lost_code(parser, "name its folder to send it as source code")
    return omissions.reported(replace(source, text=text, tables=parser.long_tables, losses=source.losses + losses))


def read_archived_page(source: bytes, style_sheets: Iterable[bytes], omissions: Omissions) -> Extracted:
    """Of an MHTML file, in which a browser moves every style sheet to a part of its own."""
    parser = Parser(omissions, keep_lines=False)
    for sheet in style_sheets:
        parser.styles.add(sheet.decode("utf-8-sig", "replace"))
    text = parser.read(source)
    return Extracted(text, losses=_lost_code(parser, "save it as HTML to send its source code"))


def read_html(source: bytes, omissions: Omissions) -> bytes:
    """For HTML in UTF-8 whose own line numbers nobody sees, such as a mail's body: a line to a paragraph or row."""
    return Parser(omissions, keep_lines=False).read(source)


def _lost_code(parser: Parser, fix: str) -> tuple[str, ...]:
    return (f"its {' and '.join(sorted(parser.code))} were left out; {fix}",) if parser.code else ()

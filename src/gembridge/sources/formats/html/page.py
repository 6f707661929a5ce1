"""The words of a web page. Each stays on its line of the file, so that a citation opens at the right place."""

import re
from collections.abc import Iterable
from dataclasses import replace

from gembridge.sources.formats.html.parser import Parser
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.text import Extracted

_PAGE = re.compile(
    rb"\s*+(?:<\?xml[^>]*+>\s*+)?(?:(?><!--.*?-->)\s*+){0,9}<(?:!doctype\s+html|html|head|body)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_HEAD_BYTES = 1 << 16
# PHP, ASP, JSP and ERB; Jinja and its kin.
_SERVER_CODE = re.compile(rb"<\?(?:php\b|=|\s)|<%[=@\s-]|\{%-?\s*(?:if|for|block|extends|include)\b", re.IGNORECASE)
_END = re.compile(rb"</html\s*+>", re.IGNORECASE)
# A quote or a backslash there is in a script's string.
_WORDS_AFTER_END = re.compile(rb"</html\s*+>(?![\"'`\\])[\s\0\x1a]*+[^<]", re.IGNORECASE)
_LOG_LINE = re.compile(rb"^\[?(?:\d{4}[-/]\d\d[-/]\d\d|\w{3} [ \d]\d \d\d:|\d\d:\d\d:\d\d|INFO|WARN|ERROR|DEBUG)", re.M)
_TAG = re.compile(rb"</?(?:p|div|pre|table|br|li|h[1-6]|script|style|title|meta|span|a|b)[\s>/]|</body", re.IGNORECASE)


def is_page(text: bytes) -> bool:
    """False for a program that writes a page, and for a log that begins with one."""
    if not _PAGE.match(text, 0, _HEAD_BYTES) or _SERVER_CODE.search(text):
        return False
    if _END.search(text):
        return not _WORDS_AFTER_END.search(text)
    head = text[:_HEAD_BYTES]
    return bool(_TAG.search(head)) and (
        b"<pre" in head.lower() or len(_LOG_LINE.findall(head)) <= len(_TAG.findall(head)) // 2
    )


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

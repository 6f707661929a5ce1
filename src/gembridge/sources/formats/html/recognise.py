"""Whether a text is a web page."""

import re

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

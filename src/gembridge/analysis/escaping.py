"""Text inside a prompt's tags cannot close them, or open others.

Where a text has one of our tags, its `<` is sent as `MARK`, and put back in the reply, so that quotes still match and a
translation keeps its markup. `&lt;` could not be told from HTML that the model meant, nor a backslash from JSON's own.
"""

import json
import re

from gembridge.sources.printable import printable

MARK = "‹"
# Also as JSON spells them, since a reply is restored before it is parsed.
_SPACE = r"(?:[ \t\r\n]|\\++[nrt])*+"
_NAME = rf"{_SPACE}(?:\\*+/{_SPACE})?(?i:file|task|note|excerpt|missing|digest|lookup|earlier)(?![\w.-])"
_HAS_TAG = re.compile(f"[<{MARK}]{_NAME}").search
# Marks that the text had there itself are doubled, so an odd number ends in a `<`.
_ORIGINAL = re.compile(f"(?<!{MARK})(?=[<{MARK}])({MARK}*+)(<?+)(?={_NAME})")
_ESCAPED = re.compile(f"(?<!{MARK}){MARK}++(?={_NAME})")
_JSON_ESCAPE = re.compile(r"\\(?:u2039|\\)")


def escaped(text: str) -> str:
    if not (("<" in text or MARK in text) and _HAS_TAG(text)):
        return text
    return _ORIGINAL.sub(lambda run: 2 * run[1] + MARK * len(run[2]), text)


def attribute(value: str) -> str:
    """In quotes, on one line."""
    return escaped(json.dumps(printable(value), ensure_ascii=False))


def restored(reply: str) -> str:
    """`reply` is JSON, which may spell the mark as an escape."""
    reply = _JSON_ESCAPE.sub(lambda escape: MARK if escape[0] == r"\u2039" else escape[0], reply)
    return _ESCAPED.sub(lambda run: MARK * (len(run[0]) // 2) + "<" * (len(run[0]) % 2), reply)

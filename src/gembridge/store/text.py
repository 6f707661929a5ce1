"""A text column that takes any `str`. Postgres refuses NUL, and neither database takes a lone surrogate."""

import re

from sqlalchemy import Dialect, TypeDecorator, types

# Each is kept as U+FFFF, which is not a character, and four hex digits.
_UNSTORABLE = re.compile("[\0\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff([0-9a-f]{4})")


class Text(TypeDecorator[str]):
    impl = types.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or (value.isascii() and "\0" not in value):
            return value
        return _UNSTORABLE.sub(lambda found: f"\uffff{ord(found[0]):04x}", value)

    def process_result_value(self, value: str | bytes | None, dialect: Dialect) -> str | None:
        # In SQLite one damaged bit turns a text into bytes.
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        return value and _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)

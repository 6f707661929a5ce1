"""How severe a line is: the level that it states, and the words and codes that change what it means."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Literal, TypeAlias

Level: TypeAlias = Literal["", "warning", "error"]

_ERRORS = rb"err(?:or)?|fatal|ftl|crit(?:ical)?|severe|panic|emerg|alert"
_WARNINGS = rb"warn(?:ing)?|wrn"
_NAMES = rb"%b|%b|trace|debug|dbg|info?|information|notice" % (_ERRORS, _WARNINGS)
_SEVERE = re.compile(
    rb"(?i:(?:\w+:)?(?:%b)|err(?:or)?s|fail(?:ed|ure|s)?|denied|refused|abort(?:ed)?"
    rb"|killed|corrupt(?:ed)?|[\w.$]*(?:exception|error)|\#\#error)[:.!]?|[EF]" % _ERRORS
)
_WARNING = re.compile(rb"(?i:(?:\w+:)?(?:%b))[:.!]?|W" % _WARNINGS)
_NEGATION = re.compile(rb"(?i:not?|cannot|unable)")
# Also as in `INFO:root:started` and `production.INFO:`.
_NAMED = re.compile(rb"(?i:(?:\w+[:.])??(%b|(?-i:LOG(?=:)))(?::\S*)?)" % _NAMES)
_ALARM = re.compile(rb"\n(?:%b)(?=\n)" % b"|".join(one.pattern for one in (_SEVERE, _WARNING, _NEGATION, _NAMED)))
_SHORT = {b"ERR": b"ERROR", b"FTL": b"FATAL", b"WRN": b"WARN", b"INF": b"INFO", b"DBG": b"DEBUG"}
_BEFORE_A_STATUS = re.compile(rb"(?i:[\w.]*(?:status|code)[\w:]*)|HTTP/[\d.]+")
_SERVER_ERROR = re.compile(rb"5\d\d")
# The levels of pino and bunyan, and of the journal, by their field and number.
_NUMBERED = {
    b"level": {b"10": b"TRACE", b"20": b"DEBUG", b"30": b"INFO", b"40": b"WARN", b"50": b"ERROR", b"60": b"FATAL"},
    b"PRIORITY": {b"%d" % n: name for n, name in enumerate(b"EMERG ALERT CRIT ERROR WARN NOTICE INFO DEBUG".split())},
}
# Kubernetes and other users of glog begin a line with its level and date. A container's runtime puts `F` before it.
_GLOG, _BEFORE_GLOG = re.compile(rb"[WEF]\d{4}"), (b"", b"F")
_GLOG_LEVELS = {b"I": b"INFO", b"W": b"WARN", b"E": b"ERROR", b"F": b"FATAL"}
_IN_A_FIELD = re.compile(
    rb"""(?i:\b(?:level|lvl|levelname|severity)\\?["']? ?[=:] ?\\?["']?(%b)\b)|"(%b)\\?" ?: ?\\?"?(\d\d?)\b"""
    % (_NAMES, b"|".join(_NUMBERED))
)
_IN_THE_TEXT = re.compile(
    rb"(?:(?<![\w/.-])|(?<=\.)(?=\w+:))(%b|LOG(?=:))(?![\w/=-])|(?i:(?:\[(?:\w+:)?|(?<!\S))(%b)[\]:\t])"
    rb"|(?<!\S)([IWEF])\d{4} \d\d:" % (_NAMES.upper(), _NAMES)
)


@lru_cache(maxsize=1 << 14)
def stated_level(line: bytes) -> bytes:
    """In capitals, or empty. A field that names the level outranks a word of the message."""
    name = b""
    if found := _IN_A_FIELD.search(line):
        name = found[1] or _NUMBERED[found[2]].get(found[3], b"")
    elif found := _IN_THE_TEXT.search(line):
        name = found[1] or found[2] or _GLOG_LEVELS[found[3]]
    return _SHORT.get(name := name.upper(), name)


@lru_cache(maxsize=1 << 14)
def alarm_in(token: bytes, before: bytes) -> bytes:
    """What in the token changes the meaning of its line. Lines that differ in it are never one template."""
    if _SERVER_ERROR.fullmatch(token):
        return b"5xx" if _BEFORE_A_STATUS.fullmatch(before) else b""
    if before in _BEFORE_GLOG and _GLOG.fullmatch(token):
        return token[:1]
    if token == b"F" and before in (b"stdout", b"stderr"):
        return b""
    token = _NUMBERED.get(before, {}).get(token, token)
    if len(token) >= 200:
        return b""
    if level_of(token) or _NEGATION.fullmatch(token):
        return token
    return found[1] if (found := _NAMED.fullmatch(token)) else b""


def alarms_among(words: Collection[bytes]) -> list[bytes]:
    return [found[0][1:] for found in _ALARM.finditer(b"\n%b\n" % b"\n".join(words))]


def is_before_a_code(token: bytes) -> bool:
    """Whether a value after it may be an alarm."""
    return token in _NUMBERED or token in _BEFORE_GLOG or bool(_BEFORE_A_STATUS.fullmatch(token))


@lru_cache(maxsize=1024)
def level_of(alarm: bytes) -> Level:
    return "error" if alarm == b"5xx" or _SEVERE.fullmatch(alarm) else "warning" if _WARNING.fullmatch(alarm) else ""

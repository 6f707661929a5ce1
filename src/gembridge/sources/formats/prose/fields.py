"""Word's field codes, which DOCX and RTF share. Most fields store what they show; these few do not."""

import re

from gembridge.sources.formats.prose.equations import fraction, root
from gembridge.sources.formats.prose.symbols import in_unicode

_WORD = re.compile(r'"([^"]*)"|(\S+)')
_SWITCH = re.compile(r"\\([a-z])((?:\s*\\[a-z]{2}[^\s\\()]*)*)\s*\(([^()]*)\)", re.IGNORECASE)
_LONGEST_CODE = 8192
# Stand for parentheses that are done with, while the switches around them are still to be read.
_DONE, _UNDONE = str.maketrans("()", "\x01\x02"), str.maketrans("\x01\x02", "()")


def link_of(code: str) -> str:
    name, words = _split(code)
    if name != "HYPERLINK" or not words:
        return ""
    values = (word for before, word in zip(["", *words], words, strict=False) if before not in ("\\l", "\\o", "\\t"))
    address = next((word for word in values if not re.fullmatch(r"\\.", word)), "").replace("\\\\", "\\")
    place = _after("\\l", words)
    return f"{address}#{place}" if place else address


def shown_by(code: str) -> str:
    """The text of a field that has no stored result."""
    name, words = _split(code)
    if name == "SYMBOL" and words and re.fullmatch(r"[1-9][0-9]{1,4}|0[xX][0-9a-fA-F]{2,4}", words[0]):
        return in_unicode(chr(int(words[0], 0)), _after("\\f", words))
    if name == "MACROBUTTON":
        return " ".join(words[1:])
    if name == "EQ":
        return _equation(code.strip()[2:_LONGEST_CODE].strip())
    return ""


def _split(code: str) -> tuple[str, list[str]]:
    name, *words = [quoted or bare for quoted, bare in _WORD.findall(code[:_LONGEST_CODE])] or [""]
    return name.upper(), words


def _after(switch: str, words: list[str]) -> str:
    return words[words.index(switch) + 1] if switch in words[:-1] else ""


def _equation(code: str) -> str:
    """From the inside out. A switch that is not known stays as it was typed."""

    def written(found: re.Match[str]) -> str:
        switch, options = found[1].lower(), found[2].lower()
        parts = [part.strip().translate(_UNDONE) for part in re.split(";" if ";" in found[3] else ",", found[3])]
        text = found[0]
        if switch == "f" and len(parts) == 2:
            text = fraction(*parts)
        elif switch == "r":
            text = root(parts[-1], parts[0] if parts[1:] else "")
        elif switch == "s":
            text = ("_" if "\\do" in options else "^") + f"({found[3]})"
        elif switch == "b":
            text = f"({found[3]})"
        return (f"({text})" if switch == "f" and found[0] != code else text).translate(_DONE)

    for _ in range(20):
        code = _SWITCH.sub(written, code)
        code = re.sub(r"(?<![\w])\(([^()]*)\)", lambda found: found[0].translate(_DONE), code)
    return code.translate(_UNDONE)

"""Names that are safe to show."""

from pathlib import Path


def printable(name: Path | str) -> str:
    """A file's name may hold line ends, terminal escapes and bytes that are not text."""
    text = str(name)
    if text.isprintable():
        return text
    from unicodedata import category

    return "".join("\ufffd" if category(char) in ("Cc", "Cs", "Zl", "Zp") else char for char in text)

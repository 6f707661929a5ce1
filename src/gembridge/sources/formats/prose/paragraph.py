"""A paragraph as plain text that means what its formatting meant: ~~struck~~, 2^5, H_2O, and its links' addresses."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from gembridge.sources.formats.prose.equations import from_omml, hidden_in_omml
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.symbols import UNKNOWN, in_unicode
from gembridge.sources.formats.prose.visibility import blends
from gembridge.sources.formats.xml_tree import Node

_SIMPLE_SCRIPT = re.compile(r"[-−+]?\d+([.,]\d+)?|[^\W\d_]+|.|\[[^\[\]]*\]|\([^()]*\)")
_ORDINAL = re.compile(r"st|nd|rd|th|er|re|ème", re.IGNORECASE)
_ALREADY_RAISED = "®™©°*†‡"
_NO_ADDRESS = ("#", "data:", "javascript:", "blob:", "cid:")
_LONGEST_LINK_TEXT = 60


class Format(NamedTuple):
    # "hidden", or "deleted" for a tracked change.
    hidden: str = ""
    struck: bool = False
    # "^" or "_".
    script: str = ""
    font: str = ""
    link: str = ""
    # Colours as `rrggbb`, where they are known.
    ink: str = ""
    background: str = ""
    tiny: bool = False


class _Run(NamedTuple):
    text: str
    format: Format
    is_equation: bool = False

    @property
    def is_plain(self) -> bool:
        form = self.format
        return not (form.hidden or form.struck or form.script or form.link or self.is_equation)


class Paragraph:
    def __init__(self, omissions: Omissions) -> None:
        self._omissions = omissions
        self._runs: list[_Run] = []
        self._leaving_out = ""
        # White text is left out, but it kept the words around it apart.
        self._has_gap = False
        # Notes and text boxes come after their paragraph, so that its sentences stay whole.
        self.asides: list[str] = []
        self.shows_text = False

    def add(self, text: str, form: Format, *, is_equation: bool = False) -> None:
        if not text:
            return
        is_blank = bool(form.ink) and not form.hidden and blends(form.ink, form.background)
        if (is_blank or form.tiny) and not (form.hidden or text.isspace()):
            form = form._replace(hidden="hidden")
        if form.hidden and not self._omissions.include_hidden:
            self._has_gap |= is_blank
            if self._leaving_out != form.hidden and not text.isspace():
                self._omissions.hidden[f"{form.hidden} passage"] += 1
                self._leaving_out = form.hidden
            return
        if self._has_gap and self._runs and self._runs[-1].text[-1].isalnum() and text[0].isalnum():
            self._runs.append(_Run(" ", Format()))
        self._leaving_out, self._has_gap = "", False
        self.shows_text |= not (form.hidden or text.isspace())
        shown = in_unicode(text, form.font)
        for _ in range(shown.count(UNKNOWN) - text.count(UNKNOWN)):
            self._omissions.unread("symbol")
        self._runs.append(_Run(shown, form, is_equation))

    def add_omml(self, equation: Node, form: Format) -> None:
        """What is hidden in it comes after it, where a mark cannot be taken for a part of it."""
        self.add(from_omml(equation), form, is_equation=True)
        for how, text in hidden_in_omml(equation):
            self.add(text, Format(how))

    def mark(self, text: str, form: Format) -> None:
        """Add what stands for something else, such as a check box or a note's number."""
        self.add(text, Format(form.hidden, form.struck))

    def take(self) -> str:
        """The text so far, with its links' addresses at the end."""
        runs, self._runs = self._runs, []
        if all(run.is_plain for run in runs):
            return "".join(run.text for run in runs)
        pieces = []
        for hidden, alike in groupby(runs, lambda run: run.format.hidden):
            text = "".join(_struck(list(alike)))
            pieces.append(_enclosed(f"[{hidden}: ", text, "]") if hidden else text)
        text = "".join(pieces)
        addresses = self._addresses(runs)
        return text.rstrip() + addresses if addresses else text

    def lines(self, label: str = "") -> list[str]:
        text = self.take().strip()
        return [f"{label} {text}" if label else text, *self.asides] if text else self.asides

    def _addresses(self, runs: list[_Run]) -> str:
        links: dict[str, str] = {}
        for link, alike in groupby(runs, lambda run: run.format.link):
            if link and not link.lstrip().lower().startswith(_NO_ADDRESS):
                self._omissions.repeat(max(0, len(link) - 500))
                words = " ".join("".join(run.text for run in alike).split())
                address = "%20".join(link.replace("\n", "").split())
                if words and words not in (address, address.removeprefix("mailto:")):
                    links.setdefault(address, words[:_LONGEST_LINK_TEXT])
        if len(links) == 1:
            return f" <{next(iter(links))}>"
        return "".join(f" ({words}: <{address}>)" for address, words in links.items())


def titled(title: str, lines: list[str]) -> list[str]:
    """The lines under a heading that says what they are, if there are any."""
    return [f"[{title}]", *lines] if lines else []


def _struck(runs: list[_Run]) -> Iterator[str]:
    for struck, alike in groupby(runs, lambda run: run.format.struck):
        text = _with_scripts(list(alike))
        yield _enclosed("~~", text, "~~") if struck else text


def _with_scripts(runs: list[_Run]) -> str:
    spans = [
        (script, is_equation, "".join(run.text for run in alike))
        for (script, is_equation), alike in groupby(runs, lambda run: (run.format.script, run.is_equation))
    ]
    pieces = []
    for index, (script, is_equation, text) in enumerate(spans):
        before = spans[index - 1][2][-1] if index else ""
        after = spans[index + 1][2][0] if index + 1 < len(spans) and not spans[index + 1][0] else ""
        if is_equation:
            # Or a 1 before the fraction 3/4 would make it 13/4.
            text = " " * before.isalnum() + text + " " * after.isalnum()
        pieces.append(_script(script, text, before, after) if script else text)
    return "".join(pieces)


def _script(sign: str, text: str, before: str, after: str) -> str:
    core = text.strip()
    if not core.strip(_ALREADY_RAISED) or (sign == "^" and before.isdigit() and _ORDINAL.fullmatch(core)):
        return text
    runs_on = not text[-1].isspace() and (after.isdigit() or (after.isalpha() and core[-1].isalpha()))
    if _SIMPLE_SCRIPT.fullmatch(core) and not runs_on:
        return _enclosed(sign, text, "")
    return _enclosed(f"{sign}(", text, ")")


def _enclosed(opening: str, text: str, closing: str) -> str:
    """Each line by itself, since a line may be quoted alone. Blanks at its ends stay outside."""
    return "\n".join(
        line.replace(core, opening + core + closing, 1) if (core := line.strip()) else line for line in text.split("\n")
    )

"""What the stand-in notices in a prompt: planted facts, or else the lines that best match the task."""

import bisect
import html
import itertools
import json
import re
from collections import defaultdict
from dataclasses import dataclass, replace

from .pdf import read_pdf

FACT = re.compile(r"FACT-[A-Za-z0-9_-]+")
TAG = re.compile(r'<(file|excerpt)(?: n="\d+")? path="([^"\n]*)"[^\n]*')
FILE = re.compile(r'<file path=("(?:[^"\\]|\\.)*")[^\n]*\n.*?</file>', re.DOTALL)
QUOTE_CHARS = 200
BEST_LINES = 5
# These keep the search cheap on a big input.
SEARCHED_WORDS, HITS_A_WORD = 8, 200
COMMON_WORDS = re.compile(r"the|and|are|was|for|how|why|who|what|where|when|which|does|this|that|with|from|there")


@dataclass(frozen=True)
class Finding:
    mark: str | None
    path: str
    quote: str


class Material:
    """The text of a prompt, and where its files and excerpts lie."""

    def __init__(self, text):
        self.text = text
        self.tags = list(TAG.finditer(text))
        self._starts = [tag.start() for tag in self.tags]
        self._ends = {}

    def tag_around(self, position):
        index = bisect.bisect(self._starts, position) - 1
        if index < 0:
            return None
        tag = self.tags[index]
        if index not in self._ends:
            self._ends[index] = self.text.find(f"</{tag[1]}>", tag.end())
        return tag if tag.end() <= position < self._ends[index] else None

    def finding(self, start, end, mark=None):
        margin = max(0, QUOTE_CHARS - (end - start)) // 2
        before = self.text[max(0, start - 2 * margin) : start].rpartition("\n")[2]
        after = self.text[end : end + 2 * margin].partition("\n")[0]
        if len(before) + len(after) > 2 * margin:
            before, after = before[max(0, len(before) - margin) :], after[:margin]
        tag = self.tag_around(start)
        return Finding(mark, html.unescape(tag[2]) if tag else "", (before + self.text[start:end] + after).strip())


def by_file(prompt):
    """For each path, the prompt as it would be with only that file and the task."""
    parts = prompt.body["contents"][-1]["parts"]
    text, media = "".join(part.get("text", "\0") for part in parts), iter(prompt.media)
    texts, attached = defaultdict(list), defaultdict(list)
    for file in FILE.finditer(text):
        texts[json.loads(file[1])].append(file[0])
        attached[json.loads(file[1])] += itertools.islice(media, file[0].count("\0"))
    task = text.rpartition("</file>")[2]
    return {path: replace(prompt, turns=[*own, task], media=attached[path]) for path, own in texts.items()}


def planted_facts(prompt):
    material = Material("\n".join([prompt.text, *(_readable(*part) for part in prompt.media)]))
    found = {}
    for match in FACT.finditer(material.text):
        # A merge holds each mark twice: in a note's answer, and in the excerpt that the answer cites.
        known = found.get(match[0])
        if known is None or (not known.path and material.tag_around(match.start())):
            found[match[0]] = material.finding(*match.span(), mark=match[0])
    return list(found.values())


def best_lines(prompt):
    text = "\n".join(prompt.turns)
    task = text.rpartition("<task>")[2].partition("</task>")[0] if "<task>" in text else ""
    words = [word for word in re.findall(r"[^\W_]{3,}", task.lower()) if not COMMON_WORDS.fullmatch(word)]
    stems = list(dict.fromkeys(re.sub(r"(?<=...)(ies|ing|ed|es|e|s|y)$", "", word) for word in words))[:SEARCHED_WORDS]
    if not stems:
        return []
    # Lowering the one dotted capital would lengthen the text, and move every position after it.
    material, lowered = Material(text), text.replace("İ", "I").lower()
    scores = {}
    for stem in stems:
        hits = itertools.islice(re.finditer(re.escape(stem), lowered), HITS_A_WORD)
        lines = dict.fromkeys(material.finding(*hit.span()) for hit in hits if material.tag_around(hit.start()))
        for line in lines:
            scores[line] = scores.get(line, 0) + 1 + 1 / len(lines)
    return sorted(scores, key=scores.get, reverse=True)[:BEST_LINES]


def _readable(mime, data):
    if mime == "application/pdf" and FACT.search(pages := "\n".join(read_pdf(data))):
        return pages
    return data.decode(errors="replace") if b"FACT-" in data else ""

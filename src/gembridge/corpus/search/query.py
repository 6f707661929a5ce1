"""What a question asks for: its words, and the symbols, paths and traceback frames that it names."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from gembridge.corpus.search.roles import Role
from gembridge.corpus.search.terms import packed_terms, term_of_word, words_of

# A question's first line is usually its subject.
TITLE_WEIGHT = 3.0
REPEAT_WEIGHT = 0.5
# Of a longer question, the two ends are used.
_MOST_CHARACTERS = 40_000
_MOST_TERMS, _MOST_PAIRS, _MOST_NAMES = 400, 2000, 200
# In a query of so few words, any of them may be a name.
_FEW_WORDS = 2
_STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been being but by can could did do does doing for from
    had has have he her here his how i if in into is it its just me my no not of on or our s she should so some such t
    than that the their them then there these they this those to too us very was we were what when where whether which
    while who why will with would you your""".split()  # noqa: SIM905
)
# A line of nothing but these and stop words is a heading of a report's template.
_TEMPLATE_WORDS = frozenset(
    """actual additional alternatives behavior behaviour bug code considered context current d describe description
    details environment example expect expected extra feature happen happened happens info information issue like log
    logs minimal observed os output please problem proposed related relevant repro reproduce reproducible reproduction
    request response result results screenshots solution steps summary system tools ve version versions""".split()  # noqa: SIM905
)
# A template's hints and checklist, and lines such as `numpy: 1.26.4`.
_TEMPLATE = re.compile(
    r"<!--[^<>]{0,2000}+>|^[ \t]{0,8}[-*] \[[ xX]\] .*"
    r"|^[-* \t]{0,16}+[\w .-]{1,30}[:= ] {0,16}v?\d+\.\d+[\w.+-]{0,20}$",
    re.M,
)
_ROLES = {
    Role.TEST: r"\b(?:tests?|tested|specs?)\b|测试|テスト",
    Role.EXAMPLE: r"\b(?:examples?|tutorials?|demos?|benchmarks?)\b",
    Role.DOCS: r"\b(?:docs|documentation|documented|readme|manual|guide)\b|文档|ドキュメント",
    Role.CHANGELOG: r"\b(?:changelog|release notes|(?:which|what) (?:version|release))\b",
    Role.LICENCE: r"\b(?:licen[sc](?:e[ds]?|ing)|copyright)\b",
}
_FILE = r"(?<![\w./\\@~+-])[\w./\\@~+-]{1,300}\.[A-Za-z]\w{0,9}"
_FRAMES = tuple(
    re.compile(pattern, re.M)
    for pattern in (
        # Python
        r'File "(?P<path>[^"\n]{1,300})",? (?:line (?P<line>\d{1,9}))?(?:, )?(?:in (?P<name>\w+))?',
        # IPython and Ruby
        rf"(?P<path>{_FILE})(?::(?P<line>\d{{1,9}}))?[: ]{{1,2}}in [`'‘]?(?:[\w:]{{1,80}}[.#])?(?P<name>\w+)",
        # Java, whose package gives the folder
        r"\bat (?:[\w.@]{1,80}/)?(?P<package>(?:[a-z_]\w{0,60}\.){0,12})[\w$]{1,200}\.(?P<name>[\w$<>]{1,200})"
        r"\((?P<path>[\w$]{1,200}\.\w{1,9}):(?P<line>\d{1,9})\)",
        # JavaScript
        r"\bat (?:async |new )?(?:[\w$.<>]{1,200}\.)?(?P<name>[\w$<>]{1,200}) (?:\[as \w{1,80}\] )?"
        r"\((?P<path>[^()\n]{1,300}?):(?P<line>\d{1,9}):\d+\)",
        # Go and Rust
        rf"[.:](?P<name>\w{{1,200}}+)(?:\([^()\n]{{0,300}}+\))?\n"
        rf"[ \t]{{1,40}}+(?:at )?(?P<path>{_FILE}):(?P<line>\d{{1,9}})",
        # C#, PHP, compilers, and links to a line
        rf"(?P<path>{_FILE})(?::line |:|\(|#L| on line |,? line )(?P<line>\d{{1,9}})",
    )
)
_PATH = re.compile(r"(?<![\w./\\@~+-])[\w./\\@~+-]{3,300}+", re.A)
_NAME = re.compile(r"(?<![\w$])[A-Za-z_$][\w$]{0,120}+(?:(?:\.|::|#|->)[A-Za-z_$][\w$]{0,120}+){0,12}", re.A)
_SEPARATOR = re.compile(r"::|#|->|/")
_LOOKS_LIKE_CODE = re.compile(r"[_.]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]")
_CALLED_A_SYMBOL = re.compile(r"[(`]|['\"]? (?:function|method|class|struct|type|constant|setting|macro|trait)")


class Frame(NamedTuple):
    path: str
    # 0 or empty if it does not say.
    line: int
    name: str


@dataclass(frozen=True)
class Query:
    # Each with its weight. A name's is at most 1, and is lower if it may be an ordinary word.
    terms: dict[int, float]
    names: dict[str, float]
    # The terms that follow one another in it.
    pairs: dict[tuple[int, int], float]
    paths: list[str]
    frames: list[Frame]
    # The kinds of file that it asks about, which are then not held back.
    roles: frozenset[Role]


def parse(question: str) -> Query:
    if len(question) > _MOST_CHARACTERS:
        question = f"{question[: _MOST_CHARACTERS // 2]}\n{question[-_MOST_CHARACTERS // 2 :]}"
    question = "\n".join(question.splitlines()).strip()
    lines = [line for line in _TEMPLATE.sub("", question).split("\n") if not _is_template_heading(line)]
    text = "\n".join(lines).strip() or question
    title = text.partition("\n")[0]
    frames, prose = _frames(text)
    paths = (path.replace("\\", "/").strip("./") for path in _PATH.findall(prose))
    terms = _terms(title, prose if prose.strip() else text)
    return Query(
        terms,
        _names(title, prose),
        _pairs(prose, terms),
        [*dict.fromkeys(path for path in paths if "/" in path or "." in path or path.endswith("file"))][:_MOST_NAMES],
        frames[-_MOST_NAMES:],
        frozenset(role for role, words in _ROLES.items() if re.search(words, title.lower())),
    )


def frames_in(output: str) -> list[Frame]:
    """Those of a program's output that have a line, in the order in which they last appear."""
    found = sorted((match.start(), _frame(match)) for pattern in _FRAMES for match in pattern.finditer(output))
    return [*dict.fromkeys(frame._replace(name="") for _, frame in reversed(found) if frame.line)][::-1]


def _frame(match: re.Match[str]) -> Frame:
    found = match.groupdict("")
    path = found.get("package", "").replace(".", "/") + found["path"].replace("\\", "/")
    return Frame(path, int(found["line"] or 0), found.get("name", ""))


def dotted(name: str) -> str:
    return _SEPARATOR.sub(".", name)


def _is_template_heading(line: str) -> bool:
    return all(word in _TEMPLATE_WORDS or word in _STOP_WORDS for word in re.findall(r"\w+", line.lower()))


def _frames(text: str) -> tuple[list[Frame], str]:
    """And the text with only the names of the frames. The folders of somebody's machine are not what is asked about."""
    frames: list[Frame] = []

    def taken(match: re.Match[str]) -> str:
        frames.append(_frame(match))
        return f" {' '.join(_spaced(frames[-1]))} "

    for pattern in _FRAMES:
        text = pattern.sub(taken, text)
    return list(dict.fromkeys(frames)), text


def _spaced(frame: Frame) -> Iterator[str]:
    yield from words_of(frame.path.rpartition("/")[2].rpartition(".")[0])
    yield from words_of(frame.name)


def _terms(title: str, text: str) -> dict[int, float]:
    words = [word for run in text.split() for word in _words(run)]
    telling = [word for word in words if word not in _STOP_WORDS] or words
    in_title = {term_of_word(word) for run in title.split() for word in _words(run)}
    weights = {
        term: (1 + REPEAT_WEIGHT * math.log(times)) * (TITLE_WEIGHT if term in in_title else 1)
        for term, times in Counter(map(term_of_word, telling)).items()
    }
    return dict(sorted(weights.items(), key=lambda item: -item[1])[:_MOST_TERMS])


def _pairs(text: str, terms: dict[int, float]) -> dict[tuple[int, int], float]:
    lines = (array("I", packed_terms(line.encode(errors="replace"))) for line in text.split("\n"))
    pairs = (pair for line in lines for pair in pairwise(term for term in line if term in terms))
    return {(one, other): min(terms[one], terms[other]) for one, other in islice(pairs, _MOST_PAIRS) if one != other}


def _words(run: str) -> Iterator[str]:
    for word in re.split(r"[^\w\x80-\U0010ffff]+", run):
        yield from words_of(word, is_query=True)


def _names(title: str, text: str) -> dict[str, float]:
    names: dict[str, float] = {}
    is_short = len(text.split()) <= _FEW_WORDS
    for match in _NAME.finditer(text):
        name = dotted(match[0])
        if is_short or _LOOKS_LIKE_CODE.search(name) or _CALLED_A_SYMBOL.match(text, match.end()):
            weight = 1.0
        elif name[0].isupper() and match.start() and name.lower() not in _STOP_WORDS:
            weight = 0.5
        else:
            continue
        weight *= 1 if match[0] in title else 0.5
        names[name] = max(weight, names.get(name, 0))
    return dict(sorted(names.items(), key=lambda item: -item[1])[:_MOST_NAMES])

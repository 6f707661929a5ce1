"""What is there: a tree's layout, where its tokens lie and its main definitions, or one file's outline."""

import heapq
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest

from gembridge.corpus.lookups.finder import Finder, tokens_in
from gembridge.corpus.lookups.values import LookupResult
from gembridge.corpus.search.catalogue import Definition
from gembridge.corpus.search.roles import Role
from gembridge.progress import counted

_LAYOUT_SHARE = 0.4
# In an investigation the outlines of the likely folders are worth more than the layout.
_LAYOUT_SHARE_FOR_QUESTION = 0.25
_MOST_CHILDREN = 15
# A folder of source is opened before one of tests or docs that is up to this many times as large.
_SOURCE_WEIGHT = 20
_NAMES_A_FILE = 6
_HITS_FOR_FOLDERS, _LIKELY_FOLDERS = 40, 3
_MINOR_KINDS = ("constant", "setting", "property")
_LEFT_OUT_TOKENS = 30
# A fold's heading alone takes about this much.
_LEAST_FOLD_TOKENS = 100
_HEAD_LINES, _LONGEST_LINE = 10, 200


class _Page:
    """Lines within a budget."""

    def __init__(self, tokens: int) -> None:
        self.lines: list[str] = []
        self.left = tokens

    def add(self, line: str) -> bool:
        if fits := (tokens := tokens_in(line) + 1) <= self.left:
            self.lines.append(line)
            self.left -= tokens
        return fits

    def add_while_room(self, lines: Iterable[str]) -> int:
        """Returns how many."""
        before = len(self.lines)
        all(map(self.add, lines))
        return len(self.lines) - before


def digest(finder: Finder, documents: Sequence[int], max_tokens: int) -> LookupResult:
    from gembridge.corpus.lookups.profiles import profiles, tables_among

    if not (tables := tables_among(finder, documents)):
        return _without_profiles(finder, documents, max_tokens)
    labels = {table.label for table in tables}
    own = [one for one in documents if finder.labels[one] in labels]
    if len(own) == len(documents) and not finder.logs(own):
        return profiles(finder.database, tables, max_tokens)
    profiled = profiles(finder.database, tables, int(min(share_of(finder, own, documents), 0.5) * max_tokens))
    return _without_profiles(finder, documents, max_tokens - tokens_in(profiled.summary)).followed_by(profiled)


def _without_profiles(finder: Finder, documents: Sequence[int], max_tokens: int) -> LookupResult:
    if not (logs := finder.logs(documents)):
        return _of_files(finder, documents, max_tokens)
    from gembridge.corpus.lookups.folded import folded

    if len(logs) == len(documents):
        return folded(finder, logs, max_tokens)
    if (tokens := int(share_of(finder, logs, documents) * max_tokens)) < _LEAST_FOLD_TOKENS:
        return _of_files(finder, documents, max_tokens)
    return _of_files(finder, documents, max_tokens - tokens).followed_by(folded(finder, logs, tokens))


def share_of(finder: Finder, part: Sequence[int], documents: Sequence[int]) -> float:
    """How much of a budget some of the documents get: by their size, but neither all nor next to nothing."""
    return min(max(_weight(finder, part) / (_weight(finder, documents) or 1), 0.2), 0.7)


def _of_files(finder: Finder, documents: Sequence[int], max_tokens: int) -> LookupResult:
    if len({finder.labels[document] for document in documents}) == 1:
        return _of_file(finder, documents, max_tokens)
    page = _Page(max_tokens - _LEFT_OUT_TOKENS)
    is_whole = _add_layout(page, finder, documents, int(_LAYOUT_SHARE * max_tokens))
    files = _by_importance(finder, documents)
    shown = page.add_while_room(_with_heading("Main definitions:", _main_definitions(finder, files)))
    is_whole &= shown > sum(1 for _ in islice(_main_definitions(finder, files), shown + 1)) or not files
    left_out = [] if is_whole else ["Smaller folders, files and definitions are left out: digest a path to see them."]
    return LookupResult("\n".join([*page.lines, *left_out]), is_partial=not is_whole)


def digest_for_question(finder: Finder, question: str, max_tokens: int) -> str:
    """The layout in brief, and the files of the folders that the question points to."""
    documents = range(len(finder.labels))
    if len(set(finder.labels)) == 1 and not finder.logs(documents):
        return _of_file(finder, documents, max_tokens).summary
    page, likely = _Page(max_tokens), defaultdict[str, float](float)
    _add_layout(page, finder, documents, int(_LAYOUT_SHARE_FOR_QUESTION * max_tokens))
    hit_files: dict[int, None] = {}
    for rank, passage in enumerate(islice(finder.search.ranked(question), _HITS_FOR_FOLDERS)):
        likely[posixpath.dirname(finder.labels[passage.document])] += 1 / (rank + 3)
        hit_files[passage.document] = None
    folders = heapq.nlargest(_LIKELY_FOLDERS, likely, key=likely.__getitem__)
    inside = [[one for one in documents if posixpath.dirname(finder.labels[one]) == folder] for folder in folders]
    ordered = ([*(one for one in hit_files if one in own), *_by_importance(finder, own)] for own in inside)
    files = dict.fromkeys(one for turn in zip_longest(*ordered) for one in turn if one is not None)
    heading = "Files in the likely folders:" if files else "Main definitions:"
    page.add_while_room(_with_heading(heading, _main_definitions(finder, files or _by_importance(finder, documents))))
    return "\n".join(page.lines)


def _of_file(finder: Finder, documents: Sequence[int], max_tokens: int) -> LookupResult:
    texts = [text for document in documents if (text := finder.text_of(document))]
    size = f"{counted(sum(text.lines for text in texts), 'line')}, {_tokens(_weight(finder, documents))} tokens"
    heading = f"{finder.labels[documents[0]]}: {size if texts else 'no text'}"
    outline = [definition for document in documents for definition in finder.outline(document)]
    page = _Page(max_tokens - _LEFT_OUT_TOKENS - tokens_in(heading))
    if not outline:
        head = finder.texts.read(texts[0].digest, 0, _HEAD_LINES * _LONGEST_LINE * 4) if texts else b""
        lines = head.decode(errors="ignore").removesuffix("\n").split("\n")[:_HEAD_LINES] if head else []
        shown = page.add_while_room(f"{number}: {line[:_LONGEST_LINE]}" for number, line in enumerate(lines, 1))
        rest = [f"It has no outline; these are its first {counted(shown, 'line')}."] if texts else []
        return LookupResult("\n".join([heading, *page.lines, *rest]), is_partial=bool(texts) and shown < texts[0].lines)
    # What does not fit is the innermost and the smallest.
    by_importance = sorted(outline, key=lambda one: (one.kind in _MINOR_KINDS, one.depth, -one.passage.size))
    kept = set(by_importance[: page.add_while_room(map(_outline_line, by_importance))])
    rest = [f"Left out: {len(outline) - len(kept):,} inner or smaller ones."] if len(kept) < len(outline) else []
    lines = [_outline_line(definition) for definition in outline if definition in kept]
    return LookupResult("\n".join([heading, *lines, *rest]), is_partial=bool(rest))


def _outline_line(definition: Definition) -> str:
    passage = definition.passage
    lines = f"{passage.line}-{passage.last_line}" if passage.last_line > passage.line else str(passage.line)
    return f"{'  ' * definition.depth}{lines}: {definition.signature}"


def _add_layout(page: _Page, finder: Finder, documents: Sequence[int], tokens: int) -> bool:
    """The folders with most source are opened first, while there is room. Returns whether all of them were."""
    weights, interest, files = Counter[str](), Counter[str](), defaultdict[str, set[str]](set)
    children, roles = defaultdict[str, set[str]](set), Counter[str]()
    for document in documents:
        label, weight = finder.labels[document], _weight(finder, [document])
        roles[role := finder.search.role(document)] += weight
        path = label
        while path:
            above = path[: path.rstrip("/").rfind("/") + 1]
            weights[path] += weight
            interest[path] += weight if role is Role.SOURCE else weight // _SOURCE_WEIGHT
            files[above].add(label)
            children[above].add(path)
            path = above
    total = sum(roles.values())
    shares = ", ".join(
        f"{role} {share}%" for role, weight in roles.most_common() if (share := 100 * weight // (total or 1))
    )
    page.add(f"{counted(len(files['']), 'file')}, {_tokens(total)} tokens" + (f": {shares}" if shares else ""))

    def entries(folder: str, depth: int) -> list[tuple[str, str]]:
        """Each child's path and line."""
        found = []
        heaviest = sorted(children[folder], key=lambda child: (-weights[child], child))
        for child in sorted(heaviest[:_MOST_CHILDREN]):
            # A folder that holds only another is one entry.
            while len(children.get(child, ())) == 1:
                [child] = children[child]
            count = f", {counted(len(files[child]), 'file')}" if child in children else ""
            found.append((child, f"{'  ' * depth}{child.removeprefix(folder)} {_tokens(weights[child])}{count}"))
        if rest := heaviest[_MOST_CHILDREN:]:
            found.append(("", f"{'  ' * depth}{len(rest):,} more, {_tokens(sum(weights[child] for child in rest))}"))
        return found

    opened: dict[str, list[tuple[str, str]]] = {}
    waiting, left, is_whole = [(0.0, "", 0)], min(tokens, page.left), True
    while waiting:
        _, folder, depth = heapq.heappop(waiting)
        inside = entries(folder, depth)
        if (cost := sum(tokens_in(line) + 1 for _, line in inside)) > left and opened:
            is_whole = False
            continue
        opened[folder], left = inside, left - cost
        is_whole &= all(child for child, _ in inside)
        for child in (child for child, _ in inside if child and child in children):
            heapq.heappush(waiting, (-interest[child] / 2**depth, child, depth + 1))

    def lines(folder: str) -> Iterator[str]:
        for child, line in opened.get(folder, ()):
            yield line
            yield from lines(child) if child else ()

    return page.add_while_room(lines("")) == sum(map(len, opened.values())) and is_whole


def _by_importance(finder: Finder, documents: Iterable[int]) -> list[int]:
    """Source before the rest, and the largest of each folder before the second largest of any."""
    roles = {one: role for one in documents if finder.text_of(one) and not (role := finder.search.role(one)).ranks_last}
    turns, seen = {}, Counter[str]()
    for document in sorted(roles, key=lambda one: -_weight(finder, [one])):
        seen[folder := posixpath.dirname(finder.labels[document])] += 1
        turns[document] = _weight(finder, [document]) / seen[folder] ** 0.5 / (2 + folder.count("/"))
    return sorted(roles, key=lambda one: (roles[one] is not Role.SOURCE, -turns[one]))


def _main_definitions(finder: Finder, documents: Iterable[int]) -> Iterator[str]:
    for document in documents:
        outline = finder.outline(document)
        major = [one for one in outline if one.kind not in _MINOR_KINDS] or outline
        top = [one for one in major if one.depth == major[0].depth]
        # A Java file, or a page with a title, has one thing at its top.
        top = top if len(top) > 1 else [one for one in major if one.depth <= major[0].depth + 1]
        main = heapq.nlargest(_NAMES_A_FILE, top, key=lambda one: (not one.name.startswith("_"), one.passage.size))
        if names := ", ".join(dict.fromkeys(one.name[:60] for one in top if one in main)):
            yield f"{finder.labels[document]}: {names}" + (f" +{len(top) - len(main)}" if len(top) > len(main) else "")


def _with_heading(heading: str, lines: Iterator[str]) -> Iterator[str]:
    if first := next(lines, None):
        yield from (heading, first)
        yield from lines


def _weight(finder: Finder, documents: Iterable[int]) -> int:
    return sum(round(text.tally.text_tokens) for document in documents if (text := finder.text_of(document)))


def _tokens(count: int) -> str:
    return f"{count / 1e6:.1f}M" if count >= 10**6 else f"{count / 1000:.0f}K" if count >= 2000 else str(count)

"""XML as a tree of local names, in bounded memory: the large containers hand over their children as they are parsed."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO
from xml.parsers import expat

from gembridge.sources.unreadable import Unreadable, damaged

DEEPEST = 200
# In one subtree that is held whole, such as a paragraph or a table's row.
MOST_NODES = 500_000
_PIECE = 1 << 16


@dataclass(slots=True)
class Node:
    tag: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    children: "list[Node | str]" = field(default_factory=list)
    # In place of `children`, for a streamed element. It can be gone through once.
    stream: "Iterator[Node | str] | None" = None

    @property
    def content(self) -> "Iterable[Node | str]":
        return self.stream or self.children

    def __iter__(self) -> "Iterator[Node]":
        return (child for child in self.content if isinstance(child, Node))

    def __bool__(self) -> bool:
        """False for what `find` gives when there is no such element."""
        return bool(self.tag)

    def get(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default)

    def find(self, *path: str) -> "Node":
        for child in self.children:
            if isinstance(child, Node) and child.tag == path[0]:
                return child.find(*path[1:]) if path[1:] else child
        return Node()

    def all(self, *tags: str) -> "list[Node]":
        return [child for child in self if child.tag in tags]

    def descendants(self, *tags: str) -> "Iterator[Node]":
        """Those with one of these tags, but not others inside them."""
        for child in self:
            if child.tag in tags:
                yield child
            else:
                yield from child.descendants(*tags)

    def value(self, *path: str) -> str:
        """Office Open XML keeps most settings in a child's `val`."""
        return self.find(*path).get("val")

    @property
    def text(self) -> str:
        return "".join(child if isinstance(child, str) else child.text for child in self.content)


def integer(text: str, default: int = 0) -> int:
    """An attribute's number. One that is missing or absurd is the default, as it is for an office program."""
    return int(text) if len(text) < 11 and text.removeprefix("-").isdecimal() else default


def too_intricate() -> Unreadable:
    reason = "one paragraph, table or drawing of it is too large to lay out"
    return Unreadable("file_too_large", reason, "Export it as a PDF or as plain text.")


def parse(part: IO[bytes], streamed: Collection[str] = ()) -> Node:
    """The root element. An element is streamed if its tag and those of all its ancestors are in `streamed`."""
    events = _events(part)

    def children(depth: int) -> Iterator[Node | str]:
        for event in events:
            if event is None:
                return
            if isinstance(event, str):
                yield event
            elif event.tag in streamed and depth < DEEPEST:
                event.stream = children(depth + 1)
                yield event
                for _ in event.stream:  # What the caller did not read.
                    pass
            else:
                yield _completed(event, events, depth)

    return next(node for node in children(0) if isinstance(node, Node))


def _completed(top: Node, events: Iterator[Node | str | None], depth: int) -> Node:
    path = [top]
    for number, event in enumerate(events):
        if event is None:
            path.pop()
            if not path:
                break
            continue
        path[-1].children.append(event)
        if isinstance(event, Node):
            path.append(event)
            if depth + len(path) > DEEPEST:
                raise damaged("document")
            if number > 2 * MOST_NODES:
                raise too_intricate()
    return top


@lru_cache(maxsize=2048)
def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _events(part: IO[bytes]) -> Iterator[Node | str | None]:
    """An element's start, some text, or None for an element's end."""
    found: list[Node | str | None] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        local: dict[str, str] = {}
        for key, value in attributes.items():
            # A prefixed attribute outranks a bare one of the same name, as in <p:sldId id="256" r:id="rId2"/>.
            if ":" in key or key not in local:
                local[_local(key)] = value
        found.append(Node(_local(name), local))

    def refuse_entity(*_: object) -> None:
        raise damaged("document: it declares XML entities")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: found.append(None)
    parser.CharacterDataHandler = found.append
    with part:
        fed = 0
        # Expat reads an unfinished tag again with every piece, so the pieces grow with such a tag.
        while piece := part.read(max(_PIECE, fed - parser.CurrentByteIndex)):
            parser.Parse(piece)
            fed += len(piece)
            yield from found
            found.clear()
        parser.Parse(b"", True)
        yield from found

"""Inputs with facts planted evenly through them. The stand-in reports each fact that reaches it."""

import functools
import itertools
import random
import re
import sysconfig
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from pydoc_data.topics import topics

from tests.fake_gemini import count_tokens

TASK = "List every planted fact."
FACTS = 60
EVENTS = (
    "INFO  gateway request completed method=GET path=/orders/{0} status=200 duration={1}ms",
    "INFO  scheduler finished reconciling the inventory of warehouse {1} after {0} comparisons",
    "WARN  payments upstream connection was reset, retrying the authorisation of invoice {0} in {1}ms",
    "DEBUG sessions refreshed the cached permissions of customer {0} from replica {1}",
)


@dataclass(frozen=True)
class Corpus:
    path: Path
    tokens: int
    bytes: int
    facts: int

    def facts_in(self, reply):
        return len(set(re.findall(r"FACT-\d+", reply["result"])))

    def require_facts(self, reply):
        if (found := self.facts_in(reply)) != self.facts:
            raise AssertionError(f"Only {found} of {self.facts} facts reached the answer: {reply['report']}")


def log(scratch, *, tokens=None, size=None, first_line="service started"):
    def blocks():
        chance = random.Random(0)
        for second in itertools.count():
            stamp = (datetime(2026, 3, 1) + timedelta(seconds=second)).isoformat()
            events = (event.format(chance.randrange(10**6), chance.randrange(900)) for event in EVENTS * 5)
            yield "service.log", "".join(f"{stamp} {event} trace={chance.getrandbits(120)}\n" for event in events)

    folder = Path(tempfile.mkdtemp(dir=scratch))
    made = _write(folder, itertools.chain([("service.log", first_line + "\n")], blocks()), tokens, size)
    return Corpus(folder / "service.log", made.tokens, made.bytes, made.facts)


@functools.cache
def source_tree(scratch, *, tokens=None, size=None, files=None):
    """Real Python: the standard library, then this environment's packages, and then further copies of both."""

    def sources():
        for copy in itertools.count():
            for name in ("stdlib", "purelib"):
                root = Path(sysconfig.get_path(name))
                for path in sorted(root.rglob("*.py")):
                    relative = path.relative_to(root)
                    if "site-packages" not in relative.parts and (text := path.read_text("utf-8", "ignore")):
                        yield f"{name}-{copy}/{relative}", f"{text}\n# Copy {copy}.\n"

    if files:
        size = sum(len(text.encode()) for _, text in itertools.islice(sources(), files))
    return _write(Path(tempfile.mkdtemp(dir=scratch)), sources(), tokens, size)


def markdown_files(scratch, *, count, tokens):
    def sections():
        paragraphs = itertools.cycle(paragraph for text in topics.values() for paragraph in text.split("\n\n"))
        written = 0
        for paragraph in paragraphs:
            yield f"page-{written * count // tokens:02d}.md", paragraph + "\n\n"
            written += count_tokens(paragraph + "\n\n")

    return _write(Path(tempfile.mkdtemp(dir=scratch)), sections(), tokens, None)


def _write(folder, pieces, most_tokens, most_bytes):
    """Append (name, text) pieces to their files until the tokens or the bytes are reached."""
    tokens = size = facts = 0
    for name, text in pieces:
        done = tokens / most_tokens if most_tokens else size / most_bytes
        if done >= 1:
            break
        tokens += count_tokens(text) if most_tokens else 0
        if facts < FACTS and done * FACTS >= facts:
            facts += 1
            text += f"# The audit recorded FACT-{facts} here.\n"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("ab") as file:
            size += file.write(text.encode())
    return Corpus(folder, tokens, size, facts)

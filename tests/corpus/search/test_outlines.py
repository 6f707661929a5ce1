"""Definitions and headings, and where passages are cut."""

import json
import random

import pytest

from gembridge.corpus.search.cutting import WHOLE_BYTES, cut
from gembridge.corpus.search.languages import LANGUAGES, PROSE, language_of
from gembridge.corpus.search.outlines import outline_of
from tests.sources import samples

# Each file, and its outline as names with their first and last lines.
FILES = {
    "a.py": (
        'LIMIT = {\n    "a": 1,\n}\nQUOTE = \'"""\'\n\n# Why.\n'
        '@route(\n    "/",\n)\nclass A(\n    B,\n):\n    size: int = 1\n'
        '    async def close(self):\n        x = """\ndef hidden():\n'
        '"""\n# aside\n        return x\n\n# Next.\ndef größe(): ...',
        "LIMIT 1-3, QUOTE 4-4, A 6-19, A.size 13-13, A.close 14-19, größe 21-22",
    ),
    "a.ts": (
        "/**\n * Why.\n */\n\nexport default class A<T> {\n  private async close(\n"
        "    done: () => void,\n  ): Promise<T> {\n"
        "    if (x) {\n      run(`\n}\n`);\n    }\n  }\n}\nexport const open = async (a) => {\n  const b = 1;\n};\n"
        "A.prototype.end = function () {};\ninterface B {\n  on: (a: T) => void;\n}\n",
        "A 1-15, A.close 6-14, open 16-18, A.end 19-19, B 20-22",
    ),
    "a.go": (
        "const (\n\tLimit = 1\n)\n\n// Close closes.\nfunc (s *Session[T]) Close() error {\n"
        "\terr = f()\nagain:\n\treturn err\n}\n"
        "type Session struct {\n\ta int\n}\n",
        "Limit 2-2, Session.Close 5-10, Session 11-13",
    ),
    "a.rs": (
        "pub const MAX: u8 = 1;\nimpl<T> Drop for Pool<T>\nwhere\n    T: Send,\n{\n    /// Why.\n    #[inline]\n"
        "    pub(crate) const fn drop(&self) {\n    }\n}\nmacro_rules! go {\n}\n",
        "MAX 1-1, Pool 2-10, Pool.drop 6-9, go 11-12",
    ),
    "A.java": (
        "public class A {\n  static final int MAX = 1;\n  @Override\n"
        "  public <T> List<T> get(int a)\n      throws E {\n"
        "    return make(a);\n  }\n  abstract void close();\n}\n",
        "A 1-9, A.MAX 2-2, A.get 3-7, A.close 8-8",
    ),
    "A.cs": (
        "namespace N\n{\n    class A\n    {\n        public int Size { get; }\n"
        "        [Test]\n        async Task Run()\n"
        "        {\n            foreach (var a in b)\n            {\n            }\n        }\n    }\n}\n",
        "A 3-13, A.Size 5-5, A.Run 6-12",
    ),
    "a.kt": ("data class A(val a: Int) {\n    suspend fun go() = 1\n}\n", "A 1-3, A.go 2-2"),
    "a.cpp": (
        "#define MAX(a) \\\n  (a)\ntypedef struct {\n  int a;\n} Pair;\nstatic char *Pool::take(int a)\n{\n#ifdef X\n"
        "  each(a) {\n  }\n#endif\nout:\n  return 0;\n}\nint later(void);\n",
        "MAX 1-2, Pair 3-5, Pool.take 6-14, later 15-15",
    ),
    "a.rb": (
        "module M\n  MAX = 1\n  def self.open?\n    go\n  rescue E\n    stop\n  end\nend\n",
        "M 1-8, M.MAX 2-2, M.open? 3-7",
    ),
    "a.php": ("<?php\nfinal class A\n{\n    public function go()\n    {\n    }\n}\n", "A 2-7, A.go 4-6"),
    "deploy": ("#!/bin/sh\n\nexport PORT=1\nroll_out() {\n  go\n}\n", "PORT 3-3, roll_out 4-6"),
    "a.sql": ('-- Why.\nCREATE TABLE IF NOT EXISTS "users" (\n  id int\n);\nselect 1;\n', "users 1-4"),
    "a.toml": ('[db]\nport = 1\n[web]\nhosts = [\n  "a:1",\n]\n', "db 1-2, db.port 2-2, web 3-6, web.hosts 4-6"),
    "a.yml": ("db:\n  ports:\n  - 1\nweb: 2\n", "db 1-3, db.ports 2-3, web 4-4"),
    "a.clj": ("(defn add-one [a]\n  (+ a 1))\n", "add-one 1-2"),
    "a.md": ("# One\n```\n# no\n```\n## Two 2.0\ntext\n# 三\n", "One 1-6, Two 2.0 5-6, 三 7-7"),
    "a.rst": ("===\nOne\n===\n\nTwo\n---\n\nThree\n-----\n", "One 1-9, Two 5-7, Three 8-9"),
}


def test_definitions_are_found_whole_in_every_family(searched):
    found = searched({name: text for name, (text, _) in FILES.items()})
    outlines = {
        label: ", ".join(
            f"{one.name} {one.passage.line}-{one.passage.last_line}" for one in found.search.outline(number)
        )
        for number, label in enumerate(found.labels)
    }
    assert outlines == {name: outline for name, (_, outline) in FILES.items()}


def test_a_definition_is_found_by_any_of_its_names_and_the_likeliest_is_first(searched):
    session = "class Session:\n    def close(self):\n        pass\n"
    found = searched(
        {
            "vendor/lib.py": session,
            "tests/test_a.py": session,
            "app/sessions.py": session,
            "app/files.py": "class File:\n    def close(self):\n        pass\n",
            "guide.md": "# Step 1.5\n",
        }
    )

    def paths(name):
        return [found.labels[one.passage.document] for one in found.search.definitions(name)]

    assert paths("Session.close") == ["app/sessions.py", "tests/test_a.py", "vendor/lib.py"]
    assert paths("Session::close") == paths("Session#close()") == paths("session.CLOSE") == paths("Session.close")
    assert len(paths("close")) == 4 and paths("sessions.Session") == ["app/sessions.py"]
    assert paths("step 1.5") == ["guide.md"]
    assert paths("Socket.close") == paths("lose") == paths("") == []
    [close] = found.search.definitions("File.close")
    assert (close.kind, close.signature, close.depth) == ("method", "def close(self):", 1)
    assert found.text(close.passage) == "    def close(self):\n        pass\n"


@pytest.mark.slow
def test_pages_slides_and_cells_are_outlined_and_never_share_a_passage(searched):
    cell = {"cell_type": "code", "source": ["def train():\n", "    pass\n"], "metadata": {}, "outputs": []}
    found = searched(
        {
            "a.pdf": samples.pdf("An introduction", "The warranty lasts two years"),
            "b.pptx": samples.slides("Welcome", "Revenue doubled"),
            "c.ipynb": json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}),
            "d.docx": samples.word("Notice must be given in writing."),
        }
    )
    outlines = [[one.name for one in found.search.outline(number)] for number in range(3)]
    assert outlines == [["page 1", "page 2"], ["slide 1", "slide 2"], ["cell 1", "train"]]
    [page], [slide] = found.texts("warranty"), found.texts("revenue")
    assert "two years" in page and "introduction" not in page and "Welcome" not in slide
    assert found.paths("How is notice given?") == ["d.docx"]


def test_a_short_definition_is_never_cut():
    rng = random.Random(0)
    text = "".join(f"def f{n}():\n" + "    step()\n\n" * rng.randrange(1, 300) for n in range(40)).encode()
    outline = outline_of(text, "python")
    ends = cut(text, outline, [])
    is_cut = {one.end - one.start > WHOLE_BYTES for one in outline if any(one.start < end < one.end for end in ends)}
    assert is_cut == {True}


@pytest.mark.parametrize("language", [*LANGUAGES, PROSE])
def test_any_text_gives_nested_definitions_and_passages_of_whole_characters(language):
    rng = random.Random(language)
    lines = [line for text, _ in FILES.values() for line in text.splitlines(keepends=True)]
    for _ in range(10):
        text = "".join(rng.choices([*lines, "字" * 3000, "/*", "`", "\n"], k=rng.randrange(1, 100))).encode()
        outline, around = outline_of(text, language), []
        for one in outline:
            del around[one.depth :]
            assert 0 <= one.start < one.end <= len(text)
            assert all(outer.start <= one.start and one.end <= outer.end for outer in around)
            around.append(one)
        ends = cut(text, outline, [])
        passages = [text[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)]
        assert all(passages) and "".join(passages).encode() == text and max(map(len, passages)) <= 3 * WHOLE_BYTES


@pytest.mark.parametrize("line", [b"a<b> " * 20 + b"\n", b"#define A \\\n", b"as a() {\n"])
def test_crafted_source_ends_and_is_not_nested_without_end(line):
    assert max((one.depth for one in outline_of(line * 500, "c")), default=0) < 12


def test_a_language_is_told_through_other_suffixes():
    assert [language_of(name) for name in ("a/B.PY", "a.py.gz", "config.h.in", "Makefile", "README")] == [
        *("python", "python", "c", "settings", PROSE)
    ]

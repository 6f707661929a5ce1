"""A piped failure puts the lines that it names into the first request."""

import pytest

from tests.support.repository import write_repository
from tests.support.world import log_text

FRAMES = {
    "app/long.py": "E   KeyError\n\napp/long.py:400: KeyError",
    "app/short.py": "app/short.py:400: in total\n    x = y",
    "app/with blank.py": '  File "/home/ci/work/repo/app/with blank.py", line 400, in <module>',
    "app/win.py": r'  File "C:\ci\repo\app\win.py", line 400, in total',
    "web/a.js": "    at total (/srv/repo/web/a.js:400:7)",
    "web/b.mjs": "    at file:///srv/repo/web/b.mjs:400:7",
    "web/c.ts": "web/c.ts(400,7): error TS2322",
    "pkg/d.go": "main.total(0x1)\n\t/go/src/repo/pkg/d.go:400 +0x1d",
    "pkg/e_test.go": "    e_test.go:400: got 1",
    "src/f.rs": "thread 'main' panicked at ./src/f.rs:400:5:",
    "src/main/java/com/shop/G.java": "\tat com.shop.G.total(G.java:400)",
    "lib/h.c": "\x1b[1m../lib/h.c:400:3:\x1b[0m error: expected ';'",
}


@pytest.mark.slow
def test_the_lines_that_each_kind_of_traceback_names_are_in_the_first_request(world, gemini):
    write_repository(world)
    for number, name in enumerate(FRAMES):
        world.write(
            name, "".join(f"value = {line}\n" if line != 400 else f"spot_{number}_\n" for line in range(1, 600))
        )
    world.write("other/long.py", "decoy\n" * 600)
    output = log_text(3000) + "\n".join(FRAMES.values()) + "\n12 failed\n"
    done = world.run("investigate", "Why is the width wrong?", "-", ".", "--max-tokens", 12_000, stdin=output)
    first = gemini.generations[0].text
    assert [name for number, name in enumerate(FRAMES) if f"spot_{number}_" not in first] == [], done
    assert "12 failed" in first

"""Each recipe of the manual runs as it is written, in a real shell."""

import csv
import re
import shlex
import subprocess
import sys

import pytest

from tests.sources import samples
from tests.support.programs import ROOT, require
from tests.support.repository import says, script, write_repository
from tests.support.world import COMMAND, log_text

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")]

PAGE = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## ([^\n]+)\n\n```sh\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
# More than `investigate` sends whole.
LARGE = 260


def git(world, *args):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    subprocess.run(
        [require("git"), *identity, *args], cwd=world.project, env=world.env, check=True, capture_output=True
    )


def review_a_branch(world, run):
    write_repository(world, filler=LARGE)
    for args in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "Begin"), ("switch", "-c", "fee")):
        git(world, *args)
    world.write("misc/zq.py", "def hx(book):\n    return book.wq * 0.95  # kappa\n")
    git(world, "commit", "-am", "Raise the fee")
    script(world.gemini, says(answer="1. Fine.\n2. The fee rose [1].", quotes=[("misc/zq.py", "book.wq * 0.95")]))
    printed, (first, second) = run()
    assert "[1] misc/zq.py:2" in printed and "-    return book.wq * 0.97" in first
    assert "2. The fee rose [1]." in second and "-    return book.wq * 0.97" in second


def explain_a_failing_test(world, run):
    write_repository(world, filler=LARGE)
    world.write("test_it.py", "from geometry.part77 import shape_77_20 as f\n\n\ndef test_it():\n    f(None)\n")
    _, [sent] = run()
    assert "TypeError" in sent
    assert re.search(r'<file path="geometry/part77.py"[^>]*>[^<]*return width \* 20 \+ 77', sent)


def find_an_incident_in_logs(world, run):
    world.write("logs/app.log", log_text(3500, {600: "inside", 3000: "outside"}))
    printed, [sent] = run()
    assert "the disk is full" in printed and "logs/app.log:600" in printed
    assert "FACT-inside" in sent and "FACT-outside" not in sent


def total_a_spreadsheet(world, run):
    rows = [["region", "amount"], ["east", 10.5], ["west", 4], ["east", 2]]
    world.write("sales.xlsx", samples.workbook(Orders=rows))
    query = "SELECT max(total) FROM (SELECT sum(amount) AS total FROM sales_Orders GROUP BY region)"
    script(world.gemini, says(("sql", query)), says(answer="East."))
    printed, (_, second) = run()
    assert re.search(r"east +12\.5\nwest +4", printed) and f"sql: {query}" in printed and "12.5" in second


def turn_a_folder_of_invoices_into_a_table(world, run):
    for number in range(50):
        world.write(f"invoices/{number:02}.pdf", samples.pdf(f"Invoice from FACT-supplier{number}"))
    _, sent = run()
    with (world.project / "invoices.csv").open(newline="") as table:
        rows = list(csv.DictReader(table))
    assert len(sent) == 1 and [row["path"] for row in rows] == [f"invoices/{n:02}.pdf" for n in range(50)]
    assert all(f"FACT-supplier{number} " in row["supplier"] and row["total"] for number, row in enumerate(rows))


def learn_a_strange_repository(world, run):
    write_repository(world, filler=LARGE)
    world.write("vendor/refunds.py", "def refund_flow_elsewhere(): ...\n")
    printed, sent = run()
    assert "geometry" in printed and "shop/checkout.py:" in printed and len(sent) == 2
    assert all("def refund_order" in text and "refund_flow_elsewhere" not in text for text in sent)


@pytest.mark.parametrize("title", re.findall(r"^## (.+)", PAGE, re.MULTILINE))
def test_a_recipe_works_as_written(world, title):
    def run():
        programs = {"gembridge": COMMAND, "pytest": [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]}
        defined = "".join(f'{name}() {{ {shlex.join(argv)} "$@"; }}\n' for name, argv in programs.items())
        shell = {"env": world.env, "cwd": world.project, "stdin": subprocess.DEVNULL, "encoding": "utf-8"}
        done = subprocess.run(["sh", "-ec", defined + RECIPES[title]], capture_output=True, **shell)
        assert done.returncode == 0, done.stderr
        return done.stdout, [call.text for call in world.gemini.generations]

    world.limit()
    globals()[title.lower().replace(" ", "_")](world, run)

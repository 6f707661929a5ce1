import pytest

from tests.analysis.test_each import ask, invoices
from tests.sources import samples

pytestmark = pytest.mark.slow


async def test_a_worker_gives_a_row_for_each_file(fleet, world, gemini):
    names = invoices(world, 3)
    world.write("in/last.pdf", samples.pdf("FACT-pdf"))
    async with fleet.worker():
        body, rows = await ask(world)
    assert [row["path"] for row in rows] == [*names, "in/last.pdf"]
    assert "verified_quotes=4" in body["report"] and len(gemini.generations) == 1

from contextlib import nullcontext

import pytest

from gembridge.errors import GembridgeError
from gembridge.store.backlog import Backlog


def test_a_write_waits_while_the_disk_is_full_and_one_that_can_never_work_stops_no_other():
    written, is_full = [], True

    def first(rows):
        if is_full:
            raise GembridgeError("store_full", "Full.", "Free some space.")
        rows.append("first")

    backlog = Backlog(lambda: nullcontext(written))
    for query in (first, lambda rows: rows[9], lambda rows: rows.append("last")):
        backlog.add(query)
    with pytest.raises(GembridgeError):
        backlog.write()
    assert written == []

    is_full = False
    backlog.write()
    backlog.write()
    assert written == ["first", "last"]

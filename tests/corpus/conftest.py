import os

import pytest

from gembridge.corpus import reading
from gembridge.sources import read


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that this process opens to read them."""
    names, open_regular = [], read.open_regular

    def recorded(path):
        names.append(os.path.basename(path))
        return open_regular(path)

    monkeypatch.setattr(read, "open_regular", recorded)
    return names


@pytest.fixture
def all_is_large(monkeypatch):
    """Even a small input is read as a large one is."""
    monkeypatch.setattr(reading, "QUICK_BYTES", 0)


@pytest.fixture(autouse=True)
def no_limits(world):
    world.limit()

import pytest

from tests.support.world import World


@pytest.fixture
def server(tmp_path, gemini):
    """The gateway's machine. `world` is the laptop, which has its token and no key."""
    (tmp_path / "server").mkdir()
    machine = World(tmp_path / "server", gemini)
    machine.limit()
    return machine

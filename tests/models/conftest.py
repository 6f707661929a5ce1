import pytest

from tests.fake_servers import FakeLlama, FakeOllama
from tests.support.clocks import advance, clock

__all__ = ["advance", "clock"]


@pytest.fixture
def llama(world):
    with FakeLlama() as server:
        yield server.as_only_provider(world)


@pytest.fixture
def ollama(world):
    with FakeOllama() as server:
        yield server.as_only_provider(world)


@pytest.fixture(params=["llama", "ollama"])
def local(request):
    """Each protocol in turn."""
    return request.getfixturevalue(request.param)

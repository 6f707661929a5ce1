import pytest

from tests.fake_servers import FakeLlama
from tests.private.planted import plant
from tests.support.world import CHAIN, World


@pytest.fixture
def local():
    with FakeLlama(context=32_000) as server:
        server.vision = True
        yield server


@pytest.fixture
def other():
    """A provider that is not private."""
    with FakeLlama(context=32_000) as server:
        yield server


def with_providers(world, local, other):
    """The private provider comes last, so that only the mark can send a job there."""
    world.limit()
    providers = {"local": {"base_url": f"{local.url}/v1", "private": True}, "other": {"base_url": f"{other.url}/v1"}}
    world.configure(providers=providers, chain=[CHAIN[0], "other/tiny", "local/tiny"])
    return world


@pytest.fixture
def world(world, local, other):
    plant(world)
    with_providers(world, local, other).configure(private=["customers/**", "*.ledger"])
    return world


@pytest.fixture
def server(tmp_path, gemini, local, other):
    """A gateway's machine, which has no patterns of its own."""
    (tmp_path / "server").mkdir()
    return with_providers(World(tmp_path / "server", gemini), local, other)


@pytest.fixture
def elsewhere(gemini, other):
    """All that has reached any provider but the private one."""
    return lambda: repr([[call.body for call in gemini.calls], [chat.body for chat in other.chats]])

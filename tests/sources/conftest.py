import pytest

from tests.sources.web import serving


@pytest.fixture
def web(world):
    """A site on loopback, which the server under test is allowed to fetch from."""
    world.env["GEMINI_VISION_BLOCK_LOCAL_URLS"] = "false"
    with serving() as site:
        yield site

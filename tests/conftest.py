import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.fake_gemini import FakeGemini
from tests.support.web import serving
from tests.support.world import NO_GOOGLE_CREDENTIALS, NO_LOCAL_SERVERS, WINDOW_SECONDS, World

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# For the tests that pass this process's environment on. `World` and `Machine` make their own.
os.environ.update(NO_LOCAL_SERVERS | NO_GOOGLE_CREDENTIALS)

# A shell starts a background job with SIGINT ignored, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_ignore_collect(collection_path):
    """Tests that talk to Google exist only when a key is given for them."""
    return True if collection_path.name == "test_live.py" and not os.environ.get("GEMBRIDGE_LIVE_KEY") else None


def pytest_collection_finish():
    # Or every full collection would walk all the libraries and all the tests.
    gc.freeze()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def no_system_certificates(request, monkeypatch):
    """Loading them takes longer than most tests, and only slow ones install anything."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", os.path.dirname(__file__))


@pytest.fixture
def gemini():
    """The stand-in API, with free-tier limits and a short minute."""
    with FakeGemini(window_seconds=WINDOW_SECONDS) as stand_in:
        yield stand_in


@pytest.fixture
def world(tmp_path, gemini):
    return World(tmp_path, gemini)


@pytest.fixture
def web(world):
    """A site on loopback, which the server under test is allowed to fetch from."""
    world.env["GEMINI_VISION_BLOCK_LOCAL_URLS"] = "false"
    with serving() as site:
        yield site


@pytest.fixture(params=["legacy", "auto"], ids=["old-protocol", "new-protocol"])
def era(request):
    return request.param

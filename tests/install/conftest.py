import pytest

from tests.install.machine import Machine


@pytest.fixture
def machine(tmp_path, gemini):
    return Machine(tmp_path, gemini)

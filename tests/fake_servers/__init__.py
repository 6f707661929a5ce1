"""Stand-ins for llama.cpp and Ollama, which behave as the real ones were seen to. They share nothing with gembridge."""

from tests.fake_servers.llama import FakeLlama
from tests.fake_servers.ollama import FakeOllama

__all__ = ["FakeLlama", "FakeOllama"]

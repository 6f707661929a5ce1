"""A stand-in for the Gemini API on loopback. It enforces Google's limits, and answers only from what it was sent."""

from . import faults
from .api import Call, FakeGemini
from .models import Limits
from .tokens import count_tokens

__all__ = ["Call", "FakeGemini", "Limits", "count_tokens", "faults"]

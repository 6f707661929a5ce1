"""What is worked out from one text, and kept beside it. It is pruned with the text, and made again if it is lost."""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from gembridge.compression import zstd
from gembridge.corpus.texts import Texts

T = TypeVar("T")


@dataclass(frozen=True)
class Derived:
    """Its methods block."""

    folder: str
    texts: Texts

    def path(self, digest: str, what: str) -> Path:
        """`what` holds all that decides the result, besides the text and our own code."""
        return Path(self.folder, f"{digest}-{hashlib.sha256(_code_digest() + what.encode()).hexdigest()[:16]}")

    def get(self, digest: str, what: str, make: Callable[[], T]) -> T:
        if (kept := load(path := self.path(digest, what))) is None:
            save(path, kept := make())
        return cast(T, kept)


def load(path: Path) -> Any:
    """None if it is missing, damaged or half written."""
    # Only the owner can write in the home, which also holds their tools and keys.
    with suppress(OSError, zstd.ZstdError, pickle.UnpicklingError, EOFError):
        return pickle.loads(zstd.decompress(path.read_bytes()))
    return None


def save(path: Path, value: object) -> None:
    packed = zstd.compress(pickle.dumps(value), options={zstd.CompressionParameter.checksum_flag: 1})
    # With no room to keep it, it is only made again.
    with suppress(OSError), open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(packed)


@cache
def _code_digest() -> bytes:
    """So that nobody has to remember to raise a number."""
    modules = sorted(path for name in ("logs", "tables") for path in Path(__file__).with_name(name).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in modules)).digest()

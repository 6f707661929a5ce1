"""The paths in a git index, as gitformat-index(5) describes it."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from gembridge.sources.locate.files import content_of

_LARGEST_INDEX = 1 << 30
_LONGEST_PATH = 1 << 15
_STAT_BYTES = 40
_EXTENDED = 0x40


def tracked_paths(git_dir: str, hash_bytes: int) -> list[bytes]:
    """Files and submodules. A damaged index tracks nothing, so all that is ignored stays out."""
    with suppress(ValueError, IndexError, struct.error):
        paths, link = _parse(os.path.join(git_dir, "index"), hash_bytes)
        if any(link[:hash_bytes]):
            shared, _ = _parse(os.path.join(git_dir, f"sharedindex.{link[:hash_bytes].hex()}"), hash_bytes)
            deleted = set(_set_bits(link[hash_bytes:], len(shared)))
            paths += [path for position, path in enumerate(shared) if position not in deleted]
        return paths
    return []


def _parse(file: str, hash_bytes: int) -> tuple[list[bytes], bytes]:
    """Its paths, and the extension by which a split index names its other half."""
    data = content_of(file, most=_LARGEST_INDEX)
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    paths, path, at = [], b"", 12
    for _ in range(count):
        flags = at + _STAT_BYTES + hash_bytes
        start = flags + (4 if data[flags] & _EXTENDED else 2)
        if version == 4:
            dropped, start = _varint(data, start)
            end = data.index(0, start)
            path, at = path[: len(path) - dropped] + data[start:end], end + 1
        else:
            end = data.index(0, start)
            path, at = data[start:end], at + (end - at + 8 & ~7)
        if len(path) > _LONGEST_PATH:
            raise ValueError("not a path")
        paths.append(path)
    while at + 8 <= len(data) - hash_bytes:
        name, size = struct.unpack_from(">4sI", data, at)
        if name == b"link":
            return paths, data[at + 8 : at + 8 + size]
        at += 8 + size
    return paths, b""


def _varint(data: bytes, start: int) -> tuple[int, int]:
    value = -1
    for at in range(start, start + 4):
        value = (value + 1) << 7 | data[at] & 0x7F
        if data[at] < 0x80:
            return value, at + 1
    raise ValueError("not a length")


def _set_bits(bitmap: bytes, most: int) -> Iterator[int]:
    """Of an EWAH bitmap: each marker word gives a run of equal words, and how many literal ones follow."""
    words = iter(struct.unpack_from(f">{int.from_bytes(bitmap[4:8])}Q", bitmap, 8) if bitmap else ())
    at = 0
    for marker in words:
        run = 64 * (marker >> 1 & 0xFFFFFFFF)
        yield from range(at, min(at + run, most)) if marker & 1 else ()
        at += run
        for _, word in zip(range(marker >> 33), words, strict=False):
            yield from (at + bit for bit in range(64) if word >> bit & 1)
            at += 64

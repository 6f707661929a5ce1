import os
import random
from pathlib import Path

import pytest

from gembridge.compression import zstd
from gembridge.corpus import texts as module
from gembridge.corpus.texts import Texts
from gembridge.errors import GembridgeError
from gembridge.models.tokens import Tally
from tests.support.world import log_text

LOG = log_text(300).encode() + "é".encode() * 2000 + b"\n\nno line end"


@pytest.fixture
def texts(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "BLOCK_BYTES", 500)
    monkeypatch.setattr(module, "_MOST_BLOCK_BYTES", 1001)
    (tmp_path / "texts").mkdir()
    return Texts(str(tmp_path / "texts"))


def test_any_range_comes_back_and_the_blocks_describe_the_text(texts):
    stored, rng = texts.put(LOG), random.Random(0)
    for start, end in (sorted(rng.choices(range(len(LOG) + 9), k=2)) for _ in range(100)):
        assert texts.read(stored.digest, start, end) == LOG[start:end]
    for block in texts.blocks(stored.digest):
        assert LOG[block.start : block.end].decode()
        assert (block.line, block.tally) == (
            1 + LOG.count(b"\n", 0, block.start),
            Tally.of(LOG[block.start : block.end]),
        )
    assert (stored.size, stored.lines, texts.describe(stored.digest)) == (len(LOG), 303, stored)


def test_a_text_is_stored_once_however_it_arrives_as_an_ordinary_zstd_file(texts):
    assert texts.write(LOG[at : at + 77] for at in range(0, len(LOG), 77)) == texts.put(LOG)
    [file] = Path(texts.folder).iterdir()
    assert zstd.decompress(file.read_bytes()) == LOG and file.stat().st_size < len(LOG) / 2


def test_a_text_that_fails_half_way_leaves_nothing(texts):
    def pieces():
        yield LOG * 2
        raise OSError("the file went away")

    with pytest.raises(OSError, match="went away"):
        texts.write(pieces())
    assert os.listdir(texts.folder) == []


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"??" + data[101:]]
)
def test_a_damaged_text_is_never_served_and_is_dropped(texts, damage):
    digest = texts.put(LOG).digest
    (file := Path(texts.folder, digest)).write_bytes(damage(file.read_bytes()))
    with pytest.raises(GembridgeError, match="damaged"):
        texts.read(digest)
    assert not texts.touch(digest)

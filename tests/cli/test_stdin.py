import io

import pytest

from gembridge.cli.stdin import stdin_streams
from gembridge.errors import UsageError
from gembridge.settings.config import InputLimits


def test_stdin_can_be_read_for_the_plan_and_again_once_there_is_a_key(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"one\ntwo\n")))
    with stdin_streams(["-"], InputLimits()) as [stream]:
        for _ in range(2):
            with stream.open() as file:
                assert (file.read(), stream.size) == (b"one\ntwo\n", 8)


def test_a_pipe_is_refused_as_soon_as_it_passes_the_limit(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(pipe := io.BytesIO(bytes(9 << 20))))
    with pytest.raises(UsageError, match="max_file_mb"), stdin_streams(["-"], InputLimits(max_file_mb=1)):
        pass
    assert pipe.tell() <= 2 << 20

import json

import pytest

from gembridge.compression import zstd
from tests.support.daemons import TOKEN, spawn
from tests.support.in_process import run_in_process


@pytest.fixture
def command(world):
    world.limit()
    return lambda *args, status=0: run_in_process(args, env=world.env, cwd=world.project, status=status)


def ask(command, task, *args):
    return json.loads(command("ask", task, *args, "--json").stdout)["meta"]["request_id"]


def listed(command, *args):
    return json.loads(command("jobs", *args, "--json").stdout)


def kept_anywhere(world, text):
    def forms(data):
        starts = [at for at in range(len(data)) if data.startswith(b"\x28\xb5\x2f\xfd", at)]
        return [data, *(zstd.ZstdDecompressor().decompress(data[at:]) for at in starts)]

    files = [file.read_bytes() for file in world.home.rglob("*") if file.is_file()]
    return any(text.encode() in form or text.encode().hex().encode() in form for data in files for form in forms(data))


@pytest.mark.slow
def test_jobs_shows_each_question_with_its_paths_and_cost_and_searches_them(world, command):
    path = world.write("a.txt", "FACT-first\n")
    world.write("b.txt", "FACT-b\n")
    long = "List every FACT. " + "Be thorough. " * 10 + "Überall."
    first, second = ask(command, long, "a.txt"), ask(command, "What is 100% here?", "b.txt")

    newest, oldest = listed(command)
    assert (oldest["question"], oldest["paths"], oldest["requests"]) == (long, [str(path)], 1)
    assert oldest["tokens_in"] > 0 and newest["request_id"] == second
    assert "a.txt" in (table := command("jobs").stdout) and "What is 100% here?" in table
    for words, found in {
        "überall": [first],
        "B.TXT": [second],
        "fact-FIRST": [first],
        "%": [second],
        "here no": [],
    }.items():
        assert [job["request_id"] for job in listed(command, "search", words)] == found


@pytest.mark.slow
def test_an_ids_beginning_is_enough_unless_it_is_ambiguous(world, command):
    world.write("a.txt", "FACT-a\n")
    for name in ("ask-abc1", "ask-abc12", "ask-f00d"):
        ask(command, "List every FACT.", "a.txt", "--request-id", name)
    for given, meant in {"ask-f": "ask-f00d", "f00": "ask-f00d", "ask-abc1": "ask-abc1"}.items():
        assert listed(command, "show", given)["meta"]["request_id"] == meant
    assert "ask-abc12, ask-abc1" in command("jobs", "delete", "abc", status=2).stderr
    assert "unknown_job" in command("jobs", "delete", "", status=2).stderr
    assert len(listed(command)) == 3


@pytest.mark.slow
def test_deleting_a_job_leaves_nothing_of_it_and_all_of_the_others(world, gemini, command):
    world.write("shared.txt", "FACT-shared\n")
    world.write("own.txt", "zebra crossing\n" * 400 + "FACT-own\n")
    kept = ask(command, "List every FACT.", "shared.txt")
    gone = ask(command, "A quokka question", "shared.txt", "own.txt", "--chunk-tokens", 400)
    words = ("quokka", "FACT-own", "zebra crossing")
    assert all(kept_anywhere(world, word) for word in words)

    command("jobs", "delete", gone)
    assert [word for word in words if kept_anywhere(world, word)] == []
    assert [job["request_id"] for job in listed(command)] == [kept]
    sent = len(gemini.generations)
    ask(command, "List every FACT.", "shared.txt")
    assert len(gemini.generations) == sent == len(json.loads(command("calls", "--json").stdout))


@pytest.mark.slow
def test_follow_ups_and_history_work_through_a_gateway(world, gemini, tmp_path):
    world.write("a.txt", "FACT-a\nunquoted line\n")
    with spawn(world) as (_, url):
        env = {"GEMBRIDGE_HOME": str(tmp_path / "laptop"), "GEMINI_MCP_TOKEN": TOKEN, "GEMBRIDGE_SERVER_URL": url}

        def command(*args):
            return run_in_process(args, env={"HOME": world.env["HOME"], **env}, cwd=world.project)

        first = ask(command, "List every FACT.", "a.txt")
        second = ask(command, "A quokka question", "--continue")
        assert "unquoted line" in (sent := gemini.generations[-1].text) and "List every FACT." in sent
        assert [(job["request_id"], job["requests"]) for job in listed(command, "search", "quokka")] == [(second, 1)]
        command("jobs", "delete", second[:9])
        assert [job["request_id"] for job in listed(command)] == [first]
    assert not kept_anywhere(world, "quokka")
    world.home = tmp_path / "laptop"
    assert kept_anywhere(world, "FACT-a") and not kept_anywhere(world, "quokka")

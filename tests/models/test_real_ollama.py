"""A real model on a real Ollama. At 135M parameters it proves the wire, not the answers, so none is judged."""

import json
import os
import re
import subprocess
import time

import httpx2
import pytest

from tests.support.programs import TOOLS, require
from tests.support.web import serving

pytestmark = [pytest.mark.slow, pytest.mark.real_model, pytest.mark.timeout(3000)]

MODEL = TOOLS / "models" / "tiny.gguf"
CONTEXT = 4096
# Digits are a token each, so few lines fill the context.
LINES = [f"Crate {number:03} weighs {number * 7919:012} grams." for number in range(1, 191)]


@pytest.fixture(scope="module")
def real_ollama(tmp_path_factory):
    program = require("ollama", TOOLS / "ollama" / "bin")
    if not MODEL.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{MODEL} is missing; scripts/tiny_model.py makes it")
    home = tmp_path_factory.mktemp("ollama")
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "OLLAMA_NO_CLOUD": "1", "OLLAMA_HOST": "127.0.0.1:0"}
    env |= {"OLLAMA_CONTEXT_LENGTH": str(CONTEXT), "OLLAMA_LOAD_TIMEOUT": "50m"}
    (home / "Modelfile").write_text(f"FROM {MODEL.resolve()}\nPARAMETER num_thread 1\nPARAMETER temperature 0\n")
    log = home / "log"
    with (
        log.open("wb") as output,
        subprocess.Popen([program, "serve"], env=env, stdout=output, stderr=output) as server,
    ):
        try:
            while not (listening := re.search(r"Listening on (127\.0\.0\.1:\d+)", log.read_text(errors="replace"))):
                assert server.poll() is None, log.read_text(errors="replace")
                time.sleep(0.1)
            create = [program, "create", "tiny", "-f", home / "Modelfile"]
            subprocess.run(create, env=env | {"OLLAMA_HOST": listening[1]}, check=True, capture_output=True)
            yield f"http://{listening[1]}"
        finally:
            server.terminate()


@pytest.fixture
def chats(world, real_ollama):
    """Each prompt that Ollama answered, and the tokens that it says it read, as seen by a relay in between."""
    answered = []

    def relay(handler):
        sent = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        reply = httpx2.request(handler.command, real_ollama + handler.path, content=sent, timeout=None, trust_env=False)
        if handler.path == "/api/chat" and reply.is_success and (messages := json.loads(sent)["messages"]):
            last = json.loads(reply.content.splitlines()[-1])
            answered.append(("\n".join(one["content"] for one in messages), last["prompt_eval_count"]))
        handler.answer(reply.status_code, reply.content, Content_Type=reply.headers["content-type"])

    with serving() as site:
        site.pages = dict.fromkeys(("/api/ps", "/api/show", "/api/chat"), relay)
        del world.env["GEMINI_API_KEY"]
        providers = {"local": {"base_url": site.url("/v1"), "private": True}}
        world.configure(providers=providers, chain=["local/tiny"], silence_timeout_seconds=3000)
        world.write("crates.txt", "\n".join(LINES) + "\n")
        yield answered


def answer_of(world, *arguments):
    """None if the model gave none."""
    ran = world.run(*arguments, "--json", "--max-output-tokens", 200, "What does crate 150 weigh?", "crates.txt")
    answer = json.loads(ran.stdout)
    # Another processor rounds differently, and this model may then say nothing. That must come out as an error.
    if answer.get("error") == "empty_answer":
        assert ran.returncode == 1
        print(answer)
        return None
    assert "meta" in answer, answer
    assert answer["meta"]["models_used"] == ["local/tiny"]
    for cited in answer["meta"]["citations"]:
        assert cited["verified"] or "unverified_quotes" in answer["report"]
    return answer


def assert_nothing_was_cut(chats):
    for prompt, tokens_read in chats:
        # This model's tokenizer gives at least one token for each digit and each word.
        assert len(re.findall(r"\d|[A-Za-z]+", prompt)) <= tokens_read < CONTEXT


def test_ask_shows_the_model_every_line_of_an_input_larger_than_its_context(world, chats):
    answer = answer_of(world, "ask")
    assert_nothing_was_cut(chats)
    reading = [(prompt, tokens) for prompt, tokens in chats if "[CHUNK" in prompt]
    assert sum(tokens for _, tokens in reading) > CONTEXT
    assert [line for line in LINES if not any(line in prompt for prompt, _ in reading)] == []
    if answer:
        assert answer["meta"]["requests_spent"] == len(chats)
        assert answer["meta"]["coverage"] == 1 or ("PARTIAL" in answer["report"] and answer["meta"]["unread"])


def test_investigate_says_how_little_of_it_the_model_was_shown(world, chats):
    answer = answer_of(world, "investigate", "--max-requests", 1)
    assert_nothing_was_cut(chats)
    [(prompt, _)] = chats
    share = sum(line in prompt for line in LINES) / len(LINES)
    assert LINES[149] in prompt and share < 1
    if answer:
        assert answer["meta"]["coverage"] == pytest.approx(share, abs=0.02) and "clean run" not in answer["report"]

"""Seeded secrets are planted in every kind of input, and looked for in every request, log, store and archive."""

import gzip
import json
import random
import sqlite3
import threading
from contextlib import closing

import pytest

from gembridge.errors import GembridgeError
from gembridge.install.extension.new import create
from gembridge.install.extension.pack import pack
from gembridge.server.gateway import forwarded
from gembridge.server.tool import ServerOptions
from tests.fake_gemini import faults
from tests.screening import planted
from tests.sources import samples
from tests.support.daemons import TOKEN, serve, upload
from tests.support.world import KEY, World, until
from tests.user_tools.entries import python

pytestmark = pytest.mark.parametrize("seed", range(3))


def diff_of(name, line):
    return f"diff --git a/{name} b/{name}\n--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{line}\n"


FILES = {
    "a.log": lambda line: f"{line}\n",
    "utf-16.txt": lambda line: f"{line}\r\n".encode("utf-16"),
    "cp1252.txt": lambda line: f"Échec de la tâche, déjà relancée\n{line}\n".encode("cp1252"),
    "colour.log": lambda line: "".join(f"\x1b[3{at % 8}m{line[at : at + 5]}" for at in range(0, len(line), 5)),
    "a.log.gz": lambda line: gzip.compress(line.encode()),
    "a.html": lambda line: f"<html><body><p>{line[:20]}<b>{line[20:]}</b></p></body></html>",
    "a.rtf": lambda line: rf"{{\rtf1\ansi {line}\par}}",
    "a.docx": samples.word,
    "a.pptx": samples.slides,
    "a.xlsx": lambda line: samples.workbook(A=[["notes", "by"], [line, "ann"]]),
    "a.epub": lambda line: samples.epub(f"<p>{line}</p>"),
    "a.pdf": lambda line: samples.pdf("A first page", line),
    "a.pdf.gz": lambda line: gzip.compress(samples.pdf(line)),
    "a.ipynb": lambda line: json.dumps({"cells": [{"outputs": [{"text": [f"{line}\n"]}]}]}, indent=1),
    "a.patch": lambda line: diff_of("settings.ini", line),
}


class Secrets:
    def __init__(self, seed):
        self._chance = random.Random(seed)
        self.values, self.marks = [KEY], []

    def value(self, make=planted.token):
        self.values.append(make(self._chance))
        return self.values[-1]

    def line(self):
        """It also has a mark, which shows that the rest of the line arrived."""
        text, make = self._chance.choice(
            [
                ("use {}", lambda chance: planted.provider_key(chance)[:60]),
                ("db_password={}", lambda chance: planted.drawn(chance, "abcdefghijklmnopqrstuvwxyz", 10)),
                ("deploy --password {}", lambda chance: planted.drawn(chance, planted.BASE62, 12)),
                ("Authorization: Bearer {}", planted.token),
                ("Cookie: sessionid={};", planted.token),
                ("postgres://app:{}@db.test", lambda chance: planted.drawn(chance, planted.BASE62, 12)),
                ("the key " + KEY + " {}", lambda chance: planted.provider_key(chance)[:60]),
            ]
        )
        self.marks.append(f"mark{len(self.marks)}x")
        return f"{self.marks[-1]} {text.format(self.value(make))}"

    def files(self):
        files = {name: make(self.line()) for name, make in FILES.items()}
        files |= {".env": f"A={self.value()}\n", "env.patch": diff_of(".netrc", self.value())}
        sheet_name = "pwd=" + self.value(lambda chance: planted.drawn(chance, planted.BASE62, 12))
        files["b.xlsx"] = samples.workbook(**{sheet_name: [["a"]]})
        files["a.har"] = json.dumps({"headers": [{"name": "X-Api-Key", "value": self.value()}]}, indent=2)
        return {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}

    def check(self, gemini, *homes, more=()):
        requests = [json.dumps(call.body).encode() + call.text.encode() for call in gemini.calls]
        requests += [data for call in gemini.calls for _, data in call.media]
        sent = b"".join(map(samples.all_inside, requests))
        assert [mark for mark in self.marks if mark.encode() not in sent] == []
        kept = b"".join(map(samples.all_inside, [*(data for home in homes for data in stored_in(home)), *more]))
        assert [mark for mark in self.marks if mark.encode() not in kept] == []
        assert [value for value in self.values if value.encode() in sent + kept] == []


def cells_of(home):
    with closing(sqlite3.connect(home / "state.db")) as database:
        for (table,) in database.execute("select name from sqlite_master where type = 'table'").fetchall():
            for row in database.execute(f"select * from {table}"):
                yield from (cell if isinstance(cell, bytes) else str(cell).encode() for cell in row)


def stored_in(home):
    yield from cells_of(home)
    yield from (file.read_bytes() for file in home.rglob("*") if file.is_file())


@pytest.mark.slow
async def test_files_and_prompts(world, gemini, seed):
    world.limit()
    world.configure(consent="off")
    secrets = Secrets(seed)
    samples.write(world.project, files := secrets.files())
    async with world.connect() as agent:
        schema = {"type": "object", "description": secrets.line()}
        gemini.cue(faults.hold(looked := threading.Event()))
        question = {"task": secrets.line(), "paths": list(files), "json_schema": schema, "wait_seconds": 0}
        job_id = (await agent.call("analyze_files", **question))["request_id"]
        await until(lambda: gemini.generations)
        # The store holds a job's question only while it runs.
        while_running = [*cells_of(world.home)]
        looked.set()
        await agent.answer("analyze_result", request_id=job_id)
        await agent.answer("analyze_large", task="?", body=f"{secrets.line()}\n{diff_of('.env', secrets.value())}")
        await agent.answer("gemini_generate", prompt=secrets.line(), system=secrets.line(), session_id="talk")
    secrets.check(gemini, world.home, more=while_running)


@pytest.mark.slow
def test_a_pipe(world, gemini, seed):
    secrets = Secrets(seed)
    world.env["DEPLOY_TOKEN"] = secrets.value()
    piped = f"{secrets.line()}\nrefused {world.env['DEPLOY_TOKEN']}\n{diff_of('.pgpass', secrets.value())}"
    assert world.run("ask", secrets.line(), "-", stdin=piped).returncode == 0
    secrets.check(gemini, world.home)


@pytest.mark.slow
async def test_a_commands_output_arguments_and_variables(world, gemini, seed, tmp_path):
    secrets = Secrets(seed)
    world.env["DATABASE_PASSWORD"] = secrets.value(lambda chance: chance.choice(planted.WORDS))
    world.write(".env", f"SMTP_PASSWORD={secrets.value()}")
    world.write("out.txt", f"refused {secrets.values[-1]}\n{secrets.line()}\n{diff_of('.env', secrets.value())}")
    script = (
        "import os, sys; print(open('out.txt').read()); names = 'DATABASE_PASSWORD', 'API_TOKEN', 'GAMECODE_TENANT'\n"
        "print('\\b'.join(' x'), *(f'refused {os.environ[name]}' for name in names), sys.argv[-1]); sys.exit(1)"
    )
    tool = python(script, {"name": "word", "cli_flag": "--password"}, ask="Why?", env={"API_TOKEN": secrets.value()})
    (tmp_path / "tools.yaml").write_text(json.dumps({"tools": [tool]}))
    async with world.spawn("-t", str(tmp_path / "tools.yaml"), "--inject", f"tenant={secrets.value()}") as agent:
        answer = await agent.answer("t", word=secrets.value(lambda chance: "the " + planted.password(chance)))
    assert '--password\\", \\"[REDACTED]' in (world.home / "logs" / "gembridge.log").read_text()
    secrets.check(gemini, world.home, more=[json.dumps(answer).encode()])


@pytest.mark.slow
async def test_uploads(world, gemini, seed):
    world.limit()
    secrets = Secrets(seed)
    async with serve(world) as served, served.connect() as agent:
        uploads = [await upload(agent, name, data) for name, data in secrets.files().items()]
        await upload(agent, "never-used.bin", b"\x7fELF\0\1\2" + secrets.value().encode() + bytes(99))
        await agent.answer("analyze_files", task="?", upload_ids=uploads)
    secrets.check(gemini, world.home)


@pytest.mark.slow
async def test_a_gateway(world, gemini, seed, tmp_path, monkeypatch):
    (tmp_path / "server").mkdir()
    server, secrets, bundles, receive = World(tmp_path / "server", gemini), Secrets(seed), [], forwarded.receive
    server.limit()

    async def recorded(services, file):
        bundles.append(file.read())
        file.seek(0)
        return await receive(services, file)

    monkeypatch.setattr(forwarded, "receive", recorded)
    samples.write(world.project, files := {**secrets.files(), "token.txt": f"a {TOKEN} b"})
    secrets.values.append(TOKEN)
    async with serve(server) as served:
        world.env["GEMINI_MCP_TOKEN"] = TOKEN
        world.configure(server_url=f"{served.url}/mcp")
        async with world.connect(serving=ServerOptions()) as agent:
            await agent.answer("analyze_files", task=secrets.line(), paths=list(files))
    assert bundles
    secrets.check(gemini, server.home, world.home, more=bundles)


@pytest.mark.slow
def test_an_extension(world, seed, tmp_path):
    create(folder := tmp_path / "demo")
    samples.write(folder, files := Secrets(seed).files())
    with pytest.raises(GembridgeError) as refused:
        pack(folder, world.settings())
    named = {problem["file"] for problem in refused.value.details["problems"]}
    assert named == {str(folder / name) for name in files if name != ".env"}
    assert not (folder / "dist").exists()

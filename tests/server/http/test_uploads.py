import sqlite3
import time
from contextlib import closing
from pathlib import Path

import anyio
import httpx2
import mcp_types
import psutil
import pytest

from gembridge.intake.tickets import Ticket
from gembridge.server.tool import ServerOptions
from tests.sources import samples
from tests.support.daemons import BEARER, plain_http, sent, serve, upload
from tests.support.world import log_text

SECRET = "AIza" + "SyD4f8Kq2" * 4


def sql(world, statement):
    with closing(sqlite3.connect(world.home / "state.db")) as db, db:
        return db.execute(statement).fetchall()


def outcome(response):
    return response.status_code, response.json().get("error")


def listening_ports():
    return {c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN}


@pytest.mark.slow
async def test_uploads_are_analysed_and_cited_by_their_names(world, era):
    async with serve(world) as served, served.connect(era) as agent:
        log = await upload(agent, "logs/app.log", log_text(50, {7: "log"}).encode())
        paper = await upload(agent, "paper.pdf", samples.pdf("Intro", "FACT-pdf is here"))
        one = await agent.call("analyze_file", task="What failed?", upload_id=log)
        both = await agent.call("analyze_files", task="What failed?", upload_ids=[log, paper, log])

    assert [(c["path"], c["line"], c["verified"]) for c in one["meta"]["citations"]] == [("logs/app.log", 7, True)]
    assert [(c["path"], c.get("page")) for c in both["meta"]["citations"]] == [("logs/app.log", None), ("paper.pdf", 2)]


@pytest.mark.slow
async def test_stdio_opens_a_loopback_port_on_first_need_and_only_for_uploads(world):
    before = listening_ports()
    async with world.connect() as agent, plain_http() as http:
        [listed] = [tool for tool in (await agent.client.list_tools()).tools if tool.name == "file_upload_ticket"]
        assert listening_ports() == before
        answer = await agent.call("analyze_file", task="?", upload_id=await upload(agent, "a.txt", b"FACT-stdio"))
        await upload(agent, "b.txt", b"another")
        [opened] = listening_ports() - before
        other = await http.get(f"http://127.0.0.1:{opened.port}/v1/quota")

    assert "FACT-stdio" in answer["result"]
    assert (opened.ip, other.status_code) == ("127.0.0.1", 401)
    assert listening_ports() == before
    assert len(listed.model_dump_json(by_alias=True, exclude_none=True)) <= 650


@pytest.mark.slow
async def test_a_url_is_signed_and_works_once(world):
    async with serve(world) as served, served.connect() as agent:
        ticket = await agent.call("file_upload_ticket", filename="a.txt", size_bytes=8)
        other = await agent.call("file_upload_ticket", filename="b.txt", size_bytes=8)
        url = httpx2.URL(ticket["upload_url"])
        altered = [
            (url.copy_set_param("size", "9"), "bad_signature"),
            (url.copy_set_param("exp", "99999999999"), "bad_signature"),
            (url.copy_set_param("sig", "é"), "bad_signature"),
            (url.copy_with(path=f"/v1/upload/{other['upload_id']}"), "bad_signature"),
            (url.copy_set_param("size", "²"), "bad_ticket"),
            (url.copy_with(query=None), "bad_ticket"),
        ]
        for wrong, code in altered:
            assert outcome(await served.http.put(wrong, content=b"FACT-bad")) == (400, code)
        puts = []

        async def put(content):
            puts.append((content, await served.http.post(url, content=content)))

        async with anyio.create_task_group() as tasks:
            for number in range(4):
                tasks.start_soon(put, f"FACT-{number:03}".encode())
        answer = await agent.call("analyze_file", task="?", upload_id=ticket["upload_id"])

    assert sorted(response.status_code for _, response in puts) == [200, 409, 409, 409]
    assert next(content.decode() for content, response in puts if response.is_success) in answer["result"]


@pytest.mark.slow
async def test_tickets_and_uploads_expire(world):
    async with serve(world, ticket_seconds=0.001) as served, served.connect() as agent:
        ticket = await agent.call("file_upload_ticket", filename="a.txt", size_bytes=1)
        expires_at = int(httpx2.URL(ticket["upload_url"]).params["exp"])
        assert expires_at < time.time() + 2
        # The same ticket, as the server would have signed it a minute ago.
        earlier = Ticket(ticket["upload_id"], expires_at - 60, size=1)
        late = await served.http.put(earlier.url(world.settings(), served.url), content=b"a")
    async with serve(world) as served, served.connect() as agent:
        upload_id = await upload(agent, "a.txt", b"a")
        sql(world, "update uploads set expires_at = 1")
        gone = await agent.failure("analyze_file", task="?", upload_id=upload_id)

    assert outcome(late) == (410, "ticket_expired")
    assert gone["error"] == "upload_not_found"


@pytest.mark.slow
async def test_a_wrong_size_or_a_broken_transfer_leaves_nothing_and_can_be_tried_again(world):
    content = log_text(20_000, {19_000: "whole"}).encode()

    async def with_no_length(body):
        yield body

    world.limit()
    async with serve(world) as served, served.connect() as agent:
        ticket = await agent.call("file_upload_ticket", filename="big.log", size_bytes=len(content))
        url, files = httpx2.URL(ticket["upload_url"]), files_in(world.home)
        for body in (content[:-1], content + b"x", with_no_length(content[:-1]), with_no_length(content + b"x")):
            assert outcome(await served.http.put(url, content=body)) == (413, "size_mismatch")
        async with await anyio.connect_tcp(url.host, url.port) as broken:
            head = f"PUT {url.raw_path.decode()} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
            await broken.send(head.encode() + content[:500_000])
        early = await agent.failure("analyze_file", task="?", upload_id=ticket["upload_id"])
        assert (sql(world, "select * from blobs"), files_in(world.home)) == ([], files)

        assert (await served.http.put(url, content=content)).json()["bytes"] == len(content)
        answer = await agent.answer("analyze_file", task="?", upload_id=ticket["upload_id"])

    assert "have not arrived" in early["message"]
    assert [cited["line"] for cited in answer["meta"]["citations"]] == [19_000]


@pytest.mark.slow
async def test_sizes_are_checked_before_any_bytes_move(world):
    world.configure(input={"max_file_mb": 4}, retention={"blob_mb": 5})
    async with serve(world, max_body_mb=1) as served, served.connect() as agent:

        async def ticket(size, **more):
            return (await agent.raw("file_upload_ticket", filename="a", size_bytes=size, **more))[0]

        assert [(await ticket(size))["error"] for size in (0, -1)] == ["bad_size"] * 2
        assert "override_size_limit" in (await ticket(3 << 20))["fix"]
        assert "max_file_mb" in (await ticket(10**30, override_size_limit=True))["fix"]
        big = await ticket(3 << 20, override_size_limit=True)
        assert big["oversize"]
        assert (await served.http.put(big["upload_url"], content=b"a" * (3 << 20))).is_success
        assert (await ticket(3 << 20, override_size_limit=True))["error"] == "store_full"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "label"),
    [("../../outside.txt", "outside.txt"), ("C:\\Users\\me\\a.txt", "a.txt"), ("a\n\0b.txt", "a\ufffd\ufffdb.txt")],
)
async def test_a_file_name_is_only_a_label(world, tmp_path, name, label):
    async with world.connect() as agent:
        answer = await agent.call("analyze_file", task="?", upload_id=await upload(agent, name, b"FACT-name"))

    assert [cited["path"] for cited in answer["meta"]["citations"]] == [label]
    assert not list(tmp_path.rglob("*.txt"))


@pytest.mark.slow
async def test_uploads_are_screened_like_any_input(world, gemini):
    async with world.connect() as agent:
        code = await upload(agent, "app.py", f"key = '{SECRET}'  # FACT-code".encode())
        dotenv = await upload(agent, ".env", b"PASSWORD=FACT-hidden")
        answer = await agent.call("analyze_files", task="?", upload_ids=[code, dotenv])
        binary = await agent.failure("analyze_file", task="?", upload_id=await upload(agent, "a.txt", b"\x7fELF\0\1\2"))
        unknown = [await agent.failure("analyze_file", task="?", upload_id=given) for given in ("0" * 32, "../\0")]

    assert (answer["meta"]["redactions"], answer["meta"]["withheld"]) == (1, 1)
    assert SECRET not in sent(gemini)
    assert "FACT-hidden" not in sent(gemini)
    assert binary["error"] == "binary_file_needs_conversion"
    assert {failure["error"] for failure in unknown} == {"upload_not_found"}


@pytest.mark.slow
async def test_under_human_consent_an_upload_waits_for_the_person(world, gemini, era):
    asked = []

    async def agree(context, params):
        asked.append(params.message)
        return mcp_types.ElicitResult(action="accept", content={"ok": True})

    world.configure(consent="human")
    async with serve(world) as served:
        async with served.connect(era) as agent:
            upload_id = await upload(agent, "notes.txt", b"FACT-human")
            refused = await agent.failure("analyze_file", task="?", upload_id=upload_id, confirm_send_to_gemini=True)
        assert (refused["error"], gemini.generations) == ("consent_unavailable", [])
        async with served.connect(era, elicitation_callback=agree) as agent:
            answer = await agent.call("analyze_file", task="?", upload_id=upload_id)

    assert "notes.txt" in asked[0]
    assert "FACT-human" in answer["result"]


@pytest.mark.slow
async def test_any_daemon_on_the_same_store_takes_and_answers_for_an_upload(world):
    async with serve(world) as first, serve(world) as second, first.connect() as agent:
        ticket = await agent.call("file_upload_ticket", filename="a.txt", size_bytes=12)
        await second.http.put(ticket["upload_url"].replace(first.url, second.url), content=b"FACT-replica")
        answer = await agent.call("analyze_file", task="?", upload_id=ticket["upload_id"])

    assert "FACT-replica" in answer["result"]


@pytest.mark.slow
async def test_the_url_is_the_one_that_the_caller_can_reach(world):
    async def url_behind(served, host):
        given, headers = {"filename": "a", "size_bytes": 1}, {**BEARER, "Host": host}
        return (await served.http.post("/v1/tickets", json=given, headers=headers)).json()["upload_url"]

    async with serve(world) as served:
        assert (await url_behind(served, "localhost:18790")).startswith("http://localhost:18790/v1/upload/")
    async with serve(world, public_url="https://gw.test/gemini/") as served:
        assert (await url_behind(served, "localhost:18790")).startswith("https://gw.test/gemini/v1/upload/")


@pytest.mark.slow
async def test_a_file_copied_to_the_scp_path_is_taken_in_once_it_is_whole(world):
    world.env |= {"SSH_CONNECTION": "127.0.0.1 50000 127.0.0.1 22", "USER": "deploy"}
    async with world.connect(serving=ServerOptions(remote=True)) as agent:
        ticket = await agent.call("file_upload_ticket", filename="a.txt", size_bytes=8)
        login, _, name = ticket["scp_path"].partition(":")
        path, stale = Path(name), Path(name).with_name("f" * 32)
        path.write_bytes(b"FACT")
        stale.write_bytes(b"its ticket is long gone")
        short = await agent.failure("analyze_file", task="?", upload_id=ticket["upload_id"])
        path.write_bytes(b"FACT-scp")
        await agent.call("file_upload_ticket", filename="b.txt", size_bytes=1)
        answer = await agent.call("analyze_file", task="?", upload_id=ticket["upload_id"])

    assert (login, short["error"]) == ("deploy@127.0.0.1", "size_mismatch")
    assert "FACT-scp" in answer["result"]
    assert list(path.parent.iterdir()) == []


def files_in(home):
    return {path for path in home.rglob("*") if path.is_file()}

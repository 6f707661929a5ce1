"""What a user had in version 0.1 is all there after the upgrade."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from gembridge.analysis.ending import exit_code
from gembridge.analysis.replies import Defect, StoredReply
from gembridge.errors import UsageError
from gembridge.services.agent_sessions import StoredSessions
from gembridge.store import cache, consents, conversations, jobs
from tests.jobs.fleet.fleet import Fleet, holds_all
from tests.store.released.dump import VERSION_1
from tests.store.test_schema import sql
from tests.support.world import CHAIN

ROWS = VERSION_1["rows"]
ENDED = {job["id"]: json.loads(job["outcome"])["body"] for job in ROWS["jobs"] if job["outcome"]}


@asynccontextmanager
async def connect(world):
    """With a worker, where the database needs one."""
    if url := world.settings().database_url:
        async with Fleet(world, url).worker(), world.connect() as agent:
            yield agent
    else:
        async with world.connect() as agent:
            yield agent


async def test_every_result_opens_whole_and_names_its_flaws(released, store, gemini):
    async with released.connect() as agent:
        opened = {name: (await agent.raw("analyze_result", request_id=name))[0] for name in ENDED}

    endings = []
    for name, old in ENDED.items():
        if "meta" not in old:
            assert old.items() <= opened[name].items()
            continue
        stored = json.loads((await store.read(jobs.get, name)).outcome)["body"]
        flaws = stored["meta"]["flaws"]
        assert stored == {**old, "meta": {**old["meta"], "flaws": flaws}}
        assert [opened[name][part] for part in ("report", "result")] == [old["report"], old["result"]]
        assert opened[name]["meta"]["citations"] == old["meta"]["citations"]
        assert old["report"].endswith("s · " + (" · ".join(flaw["text"] for flaw in flaws) or "clean run"))
        endings += [(flaw["kind"], exit_code(stored)) for flaw in flaws]
    assert endings == [("partial", 1), ("unverified_quotes", 3), ("partial", 1), ("truncated", 1)]
    assert gemini.calls == []


@pytest.mark.slow
async def test_the_half_done_job_finishes(released):
    async with connect(released) as agent:
        answer = await agent.answer("analyze_result", request_id="half")
    assert holds_all(answer, VERSION_1["facts"])
    assert answer["report"].endswith("clean run")


@pytest.mark.slow
async def test_a_conversation_goes_on_and_a_cached_reply_costs_nothing(released, gemini):
    async with connect(released) as agent:
        await agent.answer("gemini_generate", prompt="Who am I?", session_id="talk")
        cached = await agent.answer("gemini_generate", prompt="Which model is left?")
    [turn] = [call.text for call in gemini.generations if "Who am I?" in call.text]
    assert "Zoë" in turn and "東京" in turn
    assert (cached["meta"]["requests_spent"], cached["meta"]["cache_hits"]) == (0, 1)


@pytest.mark.slow
async def test_uploads_are_analysed(released):
    async with connect(released) as agent:
        answer = await agent.answer("analyze_files", task="What?", upload_ids=VERSION_1["uploads"])
    cited = [(one["path"], one.get("page"), one["verified"]) for one in answer["meta"]["citations"]]
    assert cited == [("notes.txt", None, True), ("paper.pdf", 2, True)]


async def test_an_agents_session_keeps_its_folder_and_model(released, store):
    session = await StoredSessions(store).find(VERSION_1["agent_session"])
    assert (session.cwd, session.model, session.turns) == (Path("/recorded/project"), "gemini-3.8-flash", 2)


async def test_the_ledger_still_knows_that_a_model_is_spent(released, gemini):
    async with connect(released) as agent:
        answer = await agent.answer("gemini_generate", prompt="And now?")
    assert answer["meta"]["quota_after"].get(CHAIN[0], 0) == 0
    assert CHAIN[0] not in {call.model for call in gemini.generations}


def test_a_cached_reply_that_was_cut_short_is_not_taken_for_whole(released, store):
    def defect(row):
        found = store.run(lambda tx: cache.get(tx, row["key"], "", tier=9, max_age=3600, job_id=""), write=False)
        return json.loads(row["body"])["finish"], StoredReply.from_json(found).defect

    assert set(map(defect, ROWS["answers"])) == {("STOP", None), ("MAX_TOKENS", Defect.CUT_SHORT)}


def test_a_deleted_conversation_stays_deleted_and_no_consent_is_inherited(released, store):
    sql(store, f"INSERT INTO receipts VALUES ('expired/{conversations._digest('gone')}', 1), ('a-write', 2)")
    with pytest.raises(UsageError, match="expired"):
        store.run(lambda tx: conversations.history(tx, "gone", ""), write=False)
    assert sql(store, "SELECT id FROM receipts") == [("a-write",)]
    assert ROWS["consents"] and store.run(consents.current, write=False) == []

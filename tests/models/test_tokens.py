"""The estimate against the stand-in, which counts by another method."""

import base64
import json
import random
import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gembridge.models.tokens import Estimator, Tally
from tests.fake_gemini import count_tokens
from tests.support.world import log_text

RANDOM = random.Random(1)
IDS = [str(uuid.UUID(int=RANDOM.getrandbits(128), version=4)) for _ in range(900)]
TEXTS = {
    "uuids": "\n".join(IDS),
    "capital uuids": "\n".join(IDS).upper(),
    "json": "\n".join(json.dumps({"id": one, "status": "active"}) for one in IDS),
    "hashes": "\n".join(RANDOM.randbytes(32).hex() for _ in range(500)),
    "base64": base64.b64encode(RANDOM.randbytes(30_000)).decode(),
    "wrapped base64": base64.encodebytes(RANDOM.randbytes(30_000)).decode(),
    "log": log_text(800),
}


@pytest.mark.parametrize("name", TEXTS)
def test_the_estimate_is_near_the_count_and_its_margin_covers_it(name):
    tally, count = Tally.of(TEXTS[name]), count_tokens(TEXTS[name])

    assert 0.9 * count < Estimator().expected(tally) < 1.1 * count
    assert Estimator().at_most(tally) >= count


@given(st.text("aAzZ09 \n._é汉😀", max_size=40))
def test_a_tally_counts_each_class_of_character(text):
    def count(pattern):
        return len(re.findall(pattern, text))

    assert Tally.of(text) == Tally(
        digits=count("[0-9]"),
        letters=count("[A-Za-z]"),
        punctuation=count("[\n._]"),
        spaces=count(" "),
        cjk=count("[汉😀]"),
        other=count("é"),
        fragments=count("[A-Za-z ][0-9]") + 3 * count("[A-Z][a-z][A-Z]"),
    )


@pytest.mark.parametrize("name", ["uuids", "hashes"])
async def test_no_request_of_random_text_is_refused_as_too_large(world, gemini, name):
    world.limit(tpm=10_000)
    world.set_minute(0.01)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task="What?", body=TEXTS[name])

    assert answer["meta"]["chunks"]["count"] > 2
    assert gemini.answered == gemini.generations


def chunks(*densities, jobs="aaaaa", tokens=200_000, step=1):
    """What replies would report for texts of one mix."""
    tallies = (Tally(digits=tokens + step * number) for number in range(len(densities)))
    return [(one, round(one.digits * each), job) for one, each, job in zip(tallies, densities, jobs, strict=False)]


@pytest.mark.parametrize(
    ("replies", "is_trusted"),
    [
        pytest.param(chunks(0.96, 0.962, 0.961), True, id="three chunks agree"),
        pytest.param(chunks(0.96, 0.962), False, id="only two"),
        pytest.param(chunks(0.95, 0.962, 0.955), False, id="they differ"),
        pytest.param(chunks(0.96, 0.962, 0.961, tokens=20_000), False, id="small chunks"),
        pytest.param(chunks(0.96, 0.962, 0.961, jobs="abc"), False, id="three questions"),
        pytest.param(chunks(0.96, 0.962, 0.961, jobs=[None] * 3), False, id="no chunks"),
        pytest.param(chunks(0.962, 0.962, 0.962, step=0), False, id="one chunk three times"),
        pytest.param(chunks(0.96, 0.962, 1.04, 0.961, jobs=["a", "a", None, "a"]), False, id="a denser text between"),
    ],
)
def test_the_margin_narrows_at_once_only_for_an_even_text(replies, is_trusted):
    estimator, tally = Estimator(), Tally(digits=200_000)
    for reply in replies:
        estimator.observe(*reply)

    assert estimator.at_most(tally) > 1.01 * 0.962 * 200_000
    assert (estimator.at_most(tally) < 1.02 * 0.962 * 200_000) == is_trusted

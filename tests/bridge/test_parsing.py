"""A pydantic class as the schema."""

import datetime
import json
from collections.abc import Callable
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel, Field, field_validator

from gembridge import Bridge, GembridgeError
from tests.fake_gemini import faults

pytestmark = pytest.mark.slow


class Currency(Enum):
    EUR = "EUR"
    USD = "USD"


class Line(BaseModel):
    amount: Decimal = Field(gt=0)
    parts: list["Line"] = []


class Invoice(BaseModel):
    issued: datetime.date
    paid_at: datetime.datetime | None = None
    currency: Currency = Field(Currency.EUR, description="As printed.")
    lines: list[Line]
    vendor: str = Field(alias="vendorName")

    @field_validator("vendor")
    @classmethod
    def known(cls, vendor):
        if "FACT-bad" in vendor:
            raise ValueError("we do not buy from them")
        return vendor


async def test_every_method_gives_an_instance_of_the_class(world):
    world.limit()
    path = world.write("a.txt", "FACT-a")
    async with Bridge(environ=world.env) as bridge:
        answers = [
            await bridge.analyze_files("What?", [path], json_schema=Invoice, request_id="mine"),
            await bridge.analyze_file("Why?", path, json_schema=Invoice),
            await bridge.investigate("What?", path, json_schema=Invoice),
            await bridge.analyze_large("What?", "FACT-a", json_schema=Invoice),
            await bridge.gemini_generate("FACT-a", json_schema=Invoice),
            await bridge.analyze_result("mine", Invoice),
        ]
        assert (await bridge.analyze_result("mine")).parsed == json.loads(answers[0].result)
    for answer in answers:
        assert (answer.parsed.issued, answer.parsed.currency) == (datetime.date(2026, 3, 1), Currency.EUR)
        assert isinstance(answer.parsed.lines[0].amount, Decimal) and "FACT-a" in answer.parsed.vendor


async def test_what_the_class_refuses_is_reported_and_costs_no_other_row(world, gemini):
    paths = [world.write("a.txt", "FACT-a"), world.write("b.txt", "FACT-bad")]
    gemini.cue(faults.spoil_rows("a.txt", answer={"issued": "1 March", "lines": [], "vendorName": "x"}))
    async with Bridge(environ=world.env) as bridge:
        answer = await bridge.analyze_files("What?", paths, json_schema=Invoice, each=True)
        with pytest.raises(GembridgeError, match="Invoice refused the answer: `vendorName`: we do not buy from them"):
            await bridge.analyze_file("What?", paths[1], json_schema=Invoice)
    assert list(answer.parsed) == [row.path for row in answer.rows] == ["a.txt"]
    assert answer.parsed["a.txt"].issued == datetime.date(2026, 3, 1)
    assert [gap.reason for gap in answer.meta.unread] == [
        "Invoice refused its row: `vendorName`: we do not buy from them"
    ]
    assert "rows=1/2" in answer.report and answer.report.endswith("refused rows for b.txt")


async def test_a_class_that_json_cannot_hold_is_refused_first(world, gemini):
    class Hook(BaseModel):
        run: Callable[[], None]

    async with Bridge(environ=world.env) as bridge:
        with pytest.raises(GembridgeError, match="Hook has no JSON Schema"):
            await bridge.gemini_generate("a", json_schema=Hook)
    assert gemini.calls == []

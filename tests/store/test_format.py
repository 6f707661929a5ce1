"""What a released gembridge has written, a later one must read. Rewrite format.json with UPDATE_SNAPSHOTS=1."""

import json
import os
from importlib.resources import files
from pathlib import Path

from pydantic import TypeAdapter
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateIndex, CreateTable

from gembridge.analysis.answer import Answer
from gembridge.analysis.each.plan import EachPlan
from gembridge.analysis.investigation.plan import Investigation
from gembridge.analysis.replies import StoredReply
from gembridge.analysis.single.generate import Exchange, Generation
from gembridge.jobs.job import StoredOutcome
from gembridge.models.failures import FailureKind
from gembridge.models.messages import StopReason
from gembridge.progress import Progress
from gembridge.services.work import Analysis
from gembridge.store import schema

SNAPSHOT = Path(__file__).with_name("format.json")
STORED = tuple[
    Analysis, EachPlan, Investigation, Generation, StoredOutcome, Answer, Progress, StoredReply, Exchange, FailureKind
]


def sql_of(table):
    statements = [CreateTable(table), *map(CreateIndex, sorted(table.indexes, key=lambda index: index.name))]
    return "; ".join(" ".join(str(each.compile(dialect=postgresql.dialect())).split()) for each in statements)


def shape_of(definition):
    """A tuple is stored by position, so its names are kept, in order."""
    if "enum" in definition:
        return definition["enum"]
    if "prefixItems" in definition:
        return [item["title"] for item in definition["prefixItems"]]
    return {
        name: str({key: value for key, value in field.items() if key not in ("title", "description")})
        for name, field in definition["properties"].items()
    }


def test_the_stored_format_changes_only_with_its_version():
    migrations = files("procrastinate.sql.migrations").iterdir()
    found = {
        "version": schema.VERSION,
        "tables": {name: sql_of(table) for name, table in schema.metadata.tables.items()},
        "queue": max(file.name for file in migrations if file.name.endswith(".sql")),
        "json": {name: shape_of(each) for name, each in TypeAdapter(STORED).json_schema()["$defs"].items()},
    }
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text(json.dumps(found, indent=1) + "\n")

    assert found == json.loads(SNAPSHOT.read_text()), "Raise schema.VERSION, and add a revision to store/migrations."


def test_a_reply_is_stored_with_just_those_fields_and_reads_back_the_same():
    reply = StoredReply(text="a", stop_reason=StopReason.RECITED, finish="RECITATION")

    assert list(json.loads(reply.to_json())) == list(json.loads(SNAPSHOT.read_text())["json"]["StoredReply"])
    assert StoredReply.from_json(reply.to_json()) == reply

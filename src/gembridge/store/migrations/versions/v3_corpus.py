"""A chunk points into texts, where it had a blob of its own, and a blob's pieces may be compressed."""

import json
from typing import Any

from alembic.operations import Operations
from sqlalchemy import Boolean, Column, Connection, Integer, column, false, select, table, update

from gembridge.store.migrations.rows import paged

revision = "3"
down_revision = "2"


def upgrade(op: Operations) -> None:
    op.add_column("blob_pieces", Column("compressed", Boolean, nullable=False, server_default=false()))
    _point_into_blobs(op.get_bind())


def _point_into_blobs(connection: Connection) -> None:
    """A chunk's old blob becomes the text that it points into. A job takes from the store what its corpus lacks."""
    jobs = table("jobs", column("id"), column("kind"), column("size", Integer))
    specs = table("job_specs", column("id"), column("spec"))
    plans = select(specs.c.id, specs.c.spec).where(specs.c.id.in_(select(jobs.c.id).where(jobs.c.kind == "analysis")))
    for job_id, stored in paged(connection, plans, specs.c.id):
        try:
            new = json.dumps(_with_spans(json.loads(stored)))
        except (ValueError, LookupError, TypeError):
            # One damaged row must not lock its owner out of all the others.
            continue
        connection.execute(update(specs).where(specs.c.id == job_id).values(spec=new))
        connection.execute(update(jobs).where(jobs.c.id == job_id).values(size=jobs.c.size + len(new) - len(stored)))


def _with_spans(spec: Any) -> Any:
    plan = spec["plan"]
    for chunk in plan["chunks"]:
        blob = chunk["content"] = chunk.pop("blob")
        chunk["spans"] = [[blob, part["start"], part["end"]] for part in chunk["parts"] if part["kind"] == "text"]
    # The whole documents are not stored, so the chunks cannot be cut again.
    plan["layout"]["recut"] = len(plan["chunks"])
    return spec

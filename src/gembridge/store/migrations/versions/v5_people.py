"""A token for each person on a gateway. All that is stored so far becomes the owner's, whose name is empty."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, Integer, Text

revision = "5"
down_revision = "4"


def upgrade(op: Operations) -> None:
    op.create_table(
        "tokens",
        Column("name", Text, primary_key=True),
        Column("digest", Text, index=True),
        Column("created_at", Double, nullable=False),
        Column("used_at", Double),
        Column("daily_requests", Integer),
        Column("daily_usd", Double),
    )
    for table in ("calls", "uploads"):
        op.add_column(table, Column("person", Text, nullable=False, server_default=""))
    op.add_column("calls", Column("usd", Double))
    op.create_index("ix_calls_by_person", "calls", ["person", "ts"])

"""What each job was asked, for the list of jobs and for follow-ups."""

from alembic.operations import Operations
from sqlalchemy import Boolean, Column, Double, LargeBinary, Text

revision = "4"
down_revision = "3"


def upgrade(op: Operations) -> None:
    op.create_table(
        "questions",
        Column("job_id", Text, primary_key=True),
        Column("created_at", Double, nullable=False),
        Column("task", Text, nullable=False),
        Column("paths", Text, nullable=False),
        Column("digests", LargeBinary, nullable=False),
        Column("is_forwarded", Boolean, nullable=False),
        Column("session_id", Text, index=True),
        Column("folder", Text, index=True),
        Column("inputs", Text),
    )

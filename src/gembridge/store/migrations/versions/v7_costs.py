"""What each request was billed for, and what each job expects to spend."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Column, Double, Text

revision = "7"
down_revision = "6"


def upgrade(op: Operations) -> None:
    op.add_column("calls", Column("billing", Text))
    op.add_column("calls", Column("tokens_cached", BigInteger))
    op.add_column("calls", Column("tokens_thinking", BigInteger))
    op.add_column("jobs", Column("planned_usd", Double, nullable=False, server_default="0"))

"""What each job expects to send, so that a new one is not promised the same quota."""

from alembic.operations import Operations
from sqlalchemy import Column, Integer

revision = "6"
down_revision = "5"


def upgrade(op: Operations) -> None:
    op.add_column("jobs", Column("planned_requests", Integer, nullable=False, server_default="0"))

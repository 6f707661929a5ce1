"""Run the revisions that a store lacks, all in one transaction.

A running process checks the version only now and then, and would meanwhile write the old form into the new tables.
So the new version is first announced, in a second row of `schema_version`, and the tables change once every process
has had time to see it. If the migration is killed, that row stays and the next start carries on.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from time import sleep
from typing import TypeAlias

from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import Script, ScriptDirectory
from sqlalchemy import Connection, delete, insert, select

from gembridge.errors import GembridgeError
from gembridge.store import schema

log = logging.getLogger(__name__)

# Begins a transaction, after every other writer.
Begin: TypeAlias = Callable[[], AbstractContextManager[Connection]]

_version = schema.schema_version.c.version


def revisions() -> list[Script]:
    """Oldest first. A revision's id is the version that it makes, so `schema_version` stands in for Alembic's table."""
    return list(ScriptDirectory(Path(__file__).parent).walk_revisions())[::-1]


def upgrade(begin: Begin, store_name: str, *, notice_seconds: float) -> None:
    """It changes nothing if another process came first, so the caller must check the version again."""
    # Loaded beforehand, since Postgres ends a transaction that stands idle.
    known = revisions()
    try:
        with begin() as connection:
            if _versions(connection)[-1] < schema.VERSION:
                connection.execute(insert(schema.schema_version).values(version=schema.VERSION))
        sleep(notice_seconds)
        with begin() as connection:
            if found := _awaiting_upgrade(connection):
                log.info("Migrating %s from schema version %s to %s", store_name, found, schema.VERSION)
                operations = Operations(MigrationContext.configure(connection))
                for script in known:
                    if int(script.revision) > found:
                        script.module.upgrade(operations)
                connection.execute(delete(schema.schema_version).where(_version < schema.VERSION))
    except Exception as error:
        _withdraw_announcement(begin)
        if isinstance(error, GembridgeError) and error.code == "store_full":
            raise GembridgeError(
                "store_full",
                f"Cannot upgrade {store_name} for this version of gembridge: its disk is full or failing. "
                "Nothing in it was changed or lost.",
                "Free some space on that disk, for example with `gembridge prune`, then try again.",
            ) from error
        raise


def _withdraw_announcement(begin: Begin) -> None:
    """Lets the previous release use the store again."""
    with suppress(GembridgeError), begin() as connection:
        if _awaiting_upgrade(connection):
            connection.execute(delete(schema.schema_version).where(_version == schema.VERSION))


def _awaiting_upgrade(connection: Connection) -> int | None:
    """The version of the tables, if it is older than ours and ours is the newest that has been announced."""
    versions = _versions(connection)
    return versions[0] if versions[0] < versions[-1] == schema.VERSION else None


def _versions(connection: Connection) -> list[int]:
    return list(connection.scalars(select(_version).order_by(_version)))

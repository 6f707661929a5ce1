"""Blobs that a Google project already holds through the Files API."""

from collections.abc import Collection

from sqlalchemy import delete, select

from gembridge.store.database import Transaction
from gembridge.store.schema import provider_files as files


def find(tx: Transaction, project: str, digests: Collection[str]) -> dict[str, str]:
    query = select(files.c.digest, files.c.uri).where(
        files.c.project == project, files.c.digest.in_(digests), files.c.expires_at > tx.now
    )
    return dict(tx.execute(query).all())


def add(tx: Transaction, project: str, digest: str, uri: str, expires_at: float) -> None:
    tx.put(files, {"project": project, "digest": digest, "uri": uri, "expires_at": expires_at})


def forget(tx: Transaction, project: str, digests: Collection[str]) -> None:
    tx.execute(delete(files).where(files.c.project == project, files.c.digest.in_(digests)))

"""Where each session of the Gemini CLI began. The CLI keeps the conversation itself."""

from sqlalchemy import select

from gembridge.store.database import Transaction
from gembridge.store.people import own
from gembridge.store.schema import agent_sessions


def get(tx: Transaction, session_id: str) -> tuple[str, bool, str] | None:
    """The session's folder, whether it runs in a sandbox, and its detail."""
    row = tx.execute(select(agent_sessions).where(agent_sessions.c.id == own(session_id))).first()
    return (row.cwd, row.sandbox, row.detail) if row else None


def put(tx: Transaction, session_id: str, cwd: str, sandbox: bool, detail: str) -> None:
    tx.put(
        agent_sessions, {"id": own(session_id), "cwd": cwd, "sandbox": sandbox, "detail": detail, "updated_at": tx.now}
    )

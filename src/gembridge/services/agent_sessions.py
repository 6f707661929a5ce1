"""The Gemini CLI's sessions, kept in the store."""

import json
from pathlib import Path

from gembridge.agent.task import Session
from gembridge.store import agent_sessions
from gembridge.store.database import Store

_DETAIL = ("model", "turns", "approval", "seen", "written", "secret_lines", "private")


class StoredSessions:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def find(self, session_id: str) -> Session | None:
        if (row := await self._store.read(agent_sessions.get, session_id)) is None:
            return None
        cwd, sandbox, detail = row
        # A folder's name need not be text, which is all that the column can hold.
        return Session(id=session_id, cwd=Path(json.loads(cwd)), sandbox=sandbox, **json.loads(detail))

    async def save(self, session: Session) -> None:
        assert session.id
        detail = json.dumps({name: getattr(session, name) for name in _DETAIL})
        await self._store.write(agent_sessions.put, session.id, json.dumps(str(session.cwd)), session.sandbox, detail)

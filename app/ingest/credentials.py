"""Whose credential a pulse carries. Memory says so at once, and the database confirms a batch at a time."""

import asyncio
from collections.abc import Collection

from sqlalchemy import bindparam, func, or_, select

from wavewatch.app.access.service import identify
from wavewatch.app.access.tables import tokens
from wavewatch.app.core.chunks import in_chunks
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Forbidden, Overloaded

_MOST_LOOK_UPS = 1024
_VALID = (
    tokens.c.digest.in_(bindparam("digests", expanding=True)),
    or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > bindparam("now")),
)
_COUNT, _WHICH = select(func.count()).where(*_VALID), select(tokens.c.digest).where(*_VALID)
_DIGESTS_AT_ONCE = 1000


class Credentials:
    def __init__(self, context: Context) -> None:
        self._context, self._look_ups = context, 0
        with context.database.read() as db:  # or a restart would cost a query for each node
            rows = db.execute(select(tokens.c.digest, tokens.c.node_id).where(tokens.c.kind == "node"))
            self.nodes: dict[str, int] = {row.digest: row.node_id for row in rows}

    async def look_up(self, token: str, digest: str) -> int:
        if self._look_ups >= _MOST_LOOK_UPS:
            raise Overloaded("more tokens wait than the database checks")
        self._look_ups += 1
        try:
            caller = await asyncio.to_thread(identify, self._context, token, ("api", "node"))
        finally:
            self._look_ups -= 1
        if caller.node_id is None:
            raise Forbidden(f"this needs the role node, and the token's is {caller.role}")
        self.nodes[digest] = caller.node_id
        return caller.node_id

    def revoked(self, digests: Collection[str]) -> set[str]:
        gone = set()
        with self._context.database.read() as db:
            for some in in_chunks(digests, _DIGESTS_AT_ONCE):
                values = {"digests": some, "now": self._context.now()}
                if db.scalar(_COUNT, values) != len(some):
                    gone |= set(some) - set(db.scalars(_WHICH, values))
        for digest in gone:
            self.nodes.pop(digest, None)
        return gone

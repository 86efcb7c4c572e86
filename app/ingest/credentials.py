"""Whose credential a pulse carries. Memory says so at once, and the database confirms a batch at a time."""

import asyncio
from collections.abc import Collection

from sqlalchemy import ARRAY, Text, any_, bindparam, func, or_, select

from wavewatch.app.access.service import identify
from wavewatch.app.access.tables import tokens
from wavewatch.app.core.chunks import in_chunks
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Forbidden, Overloaded

_MOST_LOOK_UPS = 1024
_UNEXPIRED = or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > bindparam("now"))
_AMONG = {
    "sqlite": tokens.c.digest.in_(bindparam("digests", type_=Text, expanding=True)),
    # One statement for batches of every size, so that it is parsed and planned once.
    "postgresql": tokens.c.digest == any_(bindparam("digests", type_=ARRAY(Text))),
}
_COUNT, _WHICH = (
    {dialect: select(column).where(among, _UNEXPIRED) for dialect, among in _AMONG.items()}
    for column in (func.count(), tokens.c.digest)
)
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
                if db.scalar(_COUNT[db.dialect.name], values) != len(some):
                    gone |= set(some) - set(db.scalars(_WHICH[db.dialect.name], values))
        for digest in gone:
            self.nodes.pop(digest, None)
        return gone

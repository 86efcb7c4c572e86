"""Since when the servers have been listening. Only silence in that time says anything about a node."""

from sqlalchemy import Double, bindparam, case, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import upsert_in
from wavewatch.app.work.tables import watch

MARK_EVERY_S = 2
_GAP_S = 10  # with no mark for this long, all servers were down, or overloaded, or the database was down
_NOW = bindparam("now", type_=Double[float]())
_GOES_ON = watch.c.until >= _NOW - _GAP_S
_SINCE = select(watch.c.since).where(_GOES_ON)
_MARK = upsert_in("postgresql", watch).values(id=1, since=_NOW, until=_NOW)
_MARK = _MARK.on_conflict_do_update(
    index_elements=["id"],
    set_={"since": case((_GOES_ON & (watch.c.since <= _NOW), watch.c.since), else_=_NOW), "until": _NOW},
)


class _OwnMarks:
    """A server on SQLite is the only one, so it needs no commit to know."""

    def __init__(self, context: Context) -> None:
        self.since = self.until = context.now()


def mark(context: Context) -> None:
    """Says that a server is up, can write and keeps up. Nodes that it refuses are not silent."""
    if context.now.age(context.refused_at) < MARK_EVERY_S:
        return
    with context.database.write() as db:
        now = context.now()
        if not context.database.shared:
            own = context.instance(_OwnMarks)
            own.since, own.until = listening_since(context), now
            return
        db.execute(_MARK, {"now": now})


def listening_since(context: Context) -> float:
    now = context.now()
    if not context.database.shared:
        own = context.instance(_OwnMarks)
        return own.since if abs(now - own.until) <= _GAP_S else now
    with context.database.read() as db:
        since: float | None = db.scalar(_SINCE, {"now": now})
    return now if since is None else since

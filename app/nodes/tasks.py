"""Removes old batches, after saving each pulse in them that is still its node's newest."""

import math

from sqlalchemy import bindparam, delete, func, or_, select, update

from wavewatch.app.core.chunks import in_chunks
from wavewatch.app.core.context import Context
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.tables import nodes, pulse_batches
from wavewatch.app.work.queue import Task

_KEEP_S = 60
_AGAIN_S = 20
_BATCHES_AT_ONCE = 50
_NODES_AT_ONCE = 200
_SAVE = (
    update(nodes)
    .where(nodes.c.id == bindparam("node_id"))
    .where(or_(nodes.c.last_pulse_at.is_(None), nodes.c.last_pulse_at != bindparam("at")))
    .values(last_pulse=bindparam("body"), last_pulse_at=bindparam("at"))
)


def trim_batches(context: Context, _key: str) -> float:
    now, c = context.now(), pulse_batches.c
    # The newest batch stays, so that a process which has missed some can tell.
    expired = (c.at < now - _KEEP_S) | (c.at > now + _KEEP_S)  # the clock may have been set back
    old = select(c.id).where(expired, c.id < select(func.max(c.id)).scalar_subquery())
    with context.database.read() as db:
        ids = db.scalars(old.order_by(c.id).limit(_BATCHES_AT_ONCE)).all()
    if ids:
        # After a step of the clock, any batch from before it has expired, however new its pulses are.
        _save_older_than(context, math.inf if context.now.since_step_s() < 2 * _KEEP_S else now - _KEEP_S)
        with context.database.write() as db:
            db.execute(delete(pulse_batches).where(c.id.in_(ids)))
    return now if len(ids) == _BATCHES_AT_ONCE else now + _AGAIN_S


def _save_older_than(context: Context, cutoff: float) -> None:
    quiet = {
        node_id: stored
        for node_id, stored in latest_pulses(context).everything().items()
        if stored.at < cutoff
    }
    for node_ids in in_chunks(sorted(quiet), _NODES_AT_ONCE):
        some = nodes.c.id.in_(node_ids)
        with context.database.read() as db:
            saved = db.execute(
                select(nodes.c.id, nodes.c.last_pulse_at).where(some).order_by(nodes.c.id)
            ).all()
        unsaved = [
            {"node_id": node_id, "at": quiet[node_id].at, "body": quiet[node_id].body}
            for node_id, at in saved
            if at != quiet[node_id].at
        ]
        if unsaved:
            with context.database.write() as db:
                db.execute(_SAVE, unsaved)


TASKS = (Task("trim-pulse-batches", trim_batches, lane="upkeep", lease_s=120, standing=True),)

"""Removes pulses that are older than the setting says."""

from sqlalchemy import delete, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.pulses.tables import SLOT_S, pulses
from wavewatch.app.work.queue import Task

_SLOTS_AT_ONCE = 6  # a short transaction, since pulses wait behind it
_AGAIN_S = 60


def expire_pulses(context: Context, _key: str) -> float:
    now = context.now()
    kept_from = int((now - context.settings.keep_metrics_days * 86_400) // SLOT_S)
    with context.database.write() as db:
        oldest = db.scalar(select(func.min(pulses.c.slot)))
        if oldest is None or oldest >= kept_from:
            return now + _AGAIN_S
        db.execute(delete(pulses).where(pulses.c.slot < min(oldest + _SLOTS_AT_ONCE, kept_from)))
    return now


TASKS = (Task("expire-pulses", expire_pulses, lane="upkeep", standing=True),)

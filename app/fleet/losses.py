"""What the incidents add up to."""

from sqlalchemy import case, func, or_, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Window
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.incidents.service import list_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.model.common import record

_DAY_S = 86_400
_SHOWN = 12


@record
class Losses:
    open_incidents: int
    gpus_held: int
    gpu_hours_lost_in_a_day: float
    worst: list[Incident]  # of the open ones: those that page first, then by GPU-hours lost


def losses(context: Context) -> Losses:
    c, now = incidents.c, context.now()
    is_open, start = c.resolved_at.is_(None), now - _DAY_S
    seconds = func.coalesce(c.resolved_at, now) - case((c.since < start, start), else_=c.since)
    totals = select(
        func.count().filter(is_open), func.sum(c.gpu_count).filter(is_open), func.sum(c.gpu_count * seconds)
    )
    with context.database.read() as db:
        count, held, lost_s = db.execute(totals.where(or_(is_open, c.resolved_at > start))).one()
    newest = list_incidents(context, Window(limit=500), "open").items
    newest.sort(key=lambda each: (each.paged_at is None, -each.gpu_hours_lost))
    return Losses(
        open_incidents=count,
        gpus_held=held or 0,
        gpu_hours_lost_in_a_day=round((lost_s or 0) / 3600, 4),
        worst=newest[:_SHOWN],
    )

"""What the incidents add up to."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Listing, Window, page_of
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.time_report import gpus_held_idle
from wavewatch.app.incidents.filters import OPEN
from wavewatch.app.incidents.leading import leads
from wavewatch.app.incidents.schemas import Incident, gpu_hours_lost, lost_s
from wavewatch.app.incidents.scoped import is_visible
from wavewatch.app.incidents.service import list_incidents, lost_time_since
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.status import IS_HUNG
from wavewatch.model.common import record

_DAY_S = 86_400
_SHOWN = 12
_LOST = incidents.c["gpu_count", "since", "calm_since", "resolved_at", "moving_s"]
_NEWEST = select(*incidents.c["id", "kind", "job_id", "paged_at", "lost_share"], *_LOST).where(
    incidents.c.resolved_at.is_(None)
)
_NEWEST = _NEWEST.order_by(incidents.c.id.desc()).limit(500)


class DayLoss(NamedTuple):
    incident: Incident
    gpu_hours: float  # within the last 24 hours


@record
class Losses:
    open_incidents: int  # one for each cause: those folded into another do not count
    gpus_held: int  # by hung jobs
    gpu_hours_lost_in_a_day: float
    worst: list[Incident]  # of the open ones: first those that have alerted, groups, and those that hit a job
    gpus_held_idle: int = 0  # by jobs that do not use them
    folded_incidents: int = 0


def losses(context: Context, scope: Scope) -> Losses:
    c, now = incidents.c, context.now()
    is_open, leading = c.resolved_at.is_(None) & is_visible(scope), leads(scope, OPEN)
    with context.database.read() as db:
        count, of_all = db.execute(select(func.count().filter(leading), func.count()).where(is_open)).one()
        hours = sum(each for _, each in _lost_today(db, scope, now))
        held = db.scalar(select(func.sum(c.gpu_count)).where(IS_HUNG, scope.holds(incidents))) or 0
        held_idle = gpus_held_idle(db, scope)
        newest = db.execute(_NEWEST.where(is_visible(scope), leading)).all()
    newest = sorted(newest, key=lambda row: _urgency(row, now))
    ids = [row.id for row in newest[:_SHOWN]]
    worst = list_incidents(context, scope, Window(limit=_SHOWN), OPEN, c.id.in_(ids)).items
    return Losses(
        open_incidents=count,
        gpus_held=held,
        gpu_hours_lost_in_a_day=round(hours, 4),
        worst=sorted(worst, key=lambda each: ids.index(each.id)),
        gpus_held_idle=held_idle,
        folded_incidents=of_all - count,
    )


def hangs_of_the_day(context: Context, scope: Scope, window: Window) -> tuple[Listing[DayLoss], float]:
    """The largest first, and the sum of all."""
    with context.database.read() as db:
        hours = dict(sorted(_lost_today(db, scope, context.now()), key=lambda pair: (-pair[1], pair[0])))
    ids = page_of(list(hours), window)
    found = list_incidents(context, scope, Window(limit=window.limit), None, incidents.c.id.in_(ids.items))
    shown = [DayLoss(each, hours[each.id]) for each in found.items]
    return Listing(sorted(shown, key=lambda each: -each.gpu_hours), ids.next), sum(hours.values())


def _urgency(row: Row, now: float) -> tuple[bool, bool, bool, float]:
    return row.paged_at is None, row.kind != "fleet", row.job_id is None, -gpu_hours_lost(row, now)


def _lost_today(db: Connection, scope: Scope, now: float) -> list[tuple[int, float]]:
    query = select(incidents.c.id, *_LOST).where(lost_time_since(now - _DAY_S), scope.holds(incidents))
    return [(row.id, row.gpu_count * _lost_today_s(row, now) / 3600) for row in db.execute(query).all()]


def _lost_today_s(row: Row, now: float) -> float:
    end = row.calm_since or row.resolved_at or now
    today_s = end - max(row.since, now - _DAY_S)
    return float(lost_s(row, now) * today_s / (end - row.since)) if today_s > 0 else 0

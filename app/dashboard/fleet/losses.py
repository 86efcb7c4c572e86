"""What the incidents add up to."""

from typing import NamedTuple

from sqlalchemy import func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Listing, Window, page_of
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.time_report import gpus_held_idle
from wavewatch.app.incidents.filters import OPEN
from wavewatch.app.incidents.leading import folded_costs, leads
from wavewatch.app.incidents.lost_time import COLUMNS, gpu_hours_lost, gpu_hours_since, losing_since
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.incidents.scoped import is_visible
from wavewatch.app.incidents.service import list_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.status import IS_HUNG
from wavewatch.model.common import record

_DAY_S = 86_400
_SHOWN = 12
_c = incidents.c
_NEWEST = select(_c.id, _c.paged_at, *COLUMNS).order_by(_c.paged_at.is_(None), _c.id.desc()).limit(500)


class DayLoss(NamedTuple):
    incident: Incident
    gpu_hours: float  # within the last 24 hours


@record
class Losses:
    open_incidents: int  # one for each cause: those folded into another do not count
    gpus_held: int  # by hung jobs
    gpu_hours_lost_in_a_day: float
    worst: list[
        Incident
    ]  # of the open ones: those that have alerted first, then groups, then by GPU-hours lost
    gpus_held_idle: int = 0  # by jobs that do not use them
    folded_incidents: int = 0


def losses(context: Context, scope: Scope) -> Losses:
    now, is_open, leading = context.now(), _c.resolved_at.is_(None) & is_visible(scope), leads(scope, OPEN)
    with context.database.read() as db:
        count, of_all = db.execute(select(func.count().filter(leading), func.count()).where(is_open)).one()
        lost_today, held_idle = gpu_hours_since(db, scope, now - _DAY_S, now), gpus_held_idle(db, scope)
        held = db.scalar(select(func.sum(_c.gpu_count)).where(IS_HUNG, scope.holds(incidents))) or 0
        newest = db.execute(_NEWEST.where(is_open, leading)).all()
        folded = folded_costs(db, scope, [row.id for row in newest], now) if of_all > count else {}
    hours = {row.id: gpu_hours_lost(row, now) for row in newest}
    hours |= {key: hours[key] + cost.gpu_hours for key, cost in folded.items()}
    newest = sorted(newest, key=lambda row: (row.paged_at is None, row.kind != "fleet", -hours[row.id]))
    ids = [row.id for row in newest[:_SHOWN]]
    worst = list_incidents(context, scope, Window(limit=_SHOWN), OPEN, _c.id.in_(ids)).items
    return Losses(
        open_incidents=count,
        gpus_held=held,
        gpu_hours_lost_in_a_day=lost_today,
        worst=sorted(worst, key=lambda each: ids.index(each.id)),
        gpus_held_idle=held_idle,
        folded_incidents=of_all - count,
    )


def losses_of_the_day(context: Context, scope: Scope, window: Window) -> tuple[Listing[DayLoss], float]:
    """The largest first, and the sum of all."""
    now = context.now()
    with context.database.read() as db:
        rows = db.execute(losing_since(scope, now - _DAY_S).add_columns(_c.id).order_by(_c.id)).all()
    hours = {row.id: lost for row in rows if (lost := gpu_hours_lost(row, now, now - _DAY_S))}
    ids = page_of(sorted(hours, key=lambda key: -hours[key]), window)
    found = list_incidents(context, scope, Window(limit=window.limit), None, _c.id.in_(ids.items)).items
    shown = sorted((DayLoss(each, hours[each.id]) for each in found), key=lambda each: -each.gpu_hours)
    return Listing(shown, ids.next), sum(hours.values())

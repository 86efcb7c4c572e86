"""What the incidents add up to."""

from sqlalchemy import func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Window
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.time_report import gpus_held_idle
from wavewatch.app.incidents.filters import OPEN
from wavewatch.app.incidents.lost_time import COLUMNS, gpu_hours_lost, gpu_hours_since
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.incidents.scoped import is_visible
from wavewatch.app.incidents.service import list_incidents, lost_time_since
from wavewatch.app.incidents.tables import incidents
from wavewatch.model.common import record

_DAY_S = 86_400
_SHOWN = 12
_LOST = incidents.c["gpu_count", "since", "calm_since", "resolved_at", "moving_s"]
_NEWEST = select(*incidents.c["id", "paged_at"], *COLUMNS).where(incidents.c.resolved_at.is_(None))
_NEWEST = _NEWEST.order_by(incidents.c.id.desc()).limit(500)


@record
class Losses:
    open_incidents: int
    gpus_held: int  # by jobs that stand still
    gpu_hours_lost_in_a_day: float
    worst: list[Incident]  # of the open ones: those that page first, then by GPU-hours lost
    gpus_held_idle: int = 0  # by jobs that do not use them


def losses(context: Context, scope: Scope) -> Losses:
    c, now = incidents.c, context.now()
    is_open = c.resolved_at.is_(None)
    query = select(*_LOST)
    with context.database.read() as db:
        count = db.scalar(select(func.count()).where(is_open, is_visible(scope))) or 0
        rows = db.execute(query.where(lost_time_since(now - _DAY_S), scope.holds(incidents))).all()
        lost_today = gpu_hours_since(db, scope, now - _DAY_S, now)
        held_idle = gpus_held_idle(db, scope)
        newest = db.execute(_NEWEST.where(is_visible(scope))).all()
    newest = sorted(newest, key=lambda row: (row.paged_at is None, -gpu_hours_lost(row, now)))
    ids = [row.id for row in newest[:_SHOWN]]
    worst = list_incidents(context, scope, Window(limit=_SHOWN), OPEN, c.id.in_(ids)).items
    return Losses(
        open_incidents=count,
        gpus_held=sum(row.gpu_count for row in rows if not (row.resolved_at or row.calm_since)),
        gpu_hours_lost_in_a_day=lost_today,
        worst=sorted(worst, key=lambda each: ids.index(each.id)),
        gpus_held_idle=held_idle,
    )

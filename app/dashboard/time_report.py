"""Where the fleet's GPU-hours went, and which jobs hold GPUs idle now."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import Connection, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import matching
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.jobs.tables import TIME_KINDS, job_times, jobs
from wavewatch.app.jobs.times import WEEK_S, TimeSpent, monday_of, time_spent
from wavewatch.model.common import Origin, record

TimeGrouping = Literal["fleet", "week", "job", "user"]
MOST_ROWS = 1000


@record
class TimeRow:
    name: str | None  # a week's Monday in UTC, a job or a user; None for the fleet, or where it is not known
    origin: Origin
    gpu_hours: TimeSpent
    # By job only, since jobs can share a name. The id is None once the job has expired.
    job_id: int | None = None
    user: str | None = None


@record
class IdleJob:
    id: int
    name: str
    user: str | None
    origin: Origin
    gpus: float  # a shared or partitioned GPU counts in part
    idle_s: float
    has_worked: bool


def where_time_went(
    context: Context,
    scope: Scope,
    by: TimeGrouping,
    weeks: int,
    user: str | None = None,
    most: int = MOST_ROWS,
) -> list[TimeRow]:
    """Weeks come newest first, and the rest by their hours without work."""
    c = job_times.c
    keys = [
        c.origin,
        *{"fleet": [], "week": [c.week], "job": [c.name, c.job_key, c.user], "user": [c.user]}[by],
    ]
    recent = (c.week >= monday_of(context.now()) - (weeks - 1) * WEEK_S) & scope.holds(job_times)
    sums = (
        select(*keys, *(func.sum(c[kind]).label(kind) for kind in TIME_KINDS)).where(recent).group_by(*keys)
    )
    order = c.week.desc() if by == "week" else func.sum(c.slow + c.paused + c.hung + c.held_idle).desc()
    paused = select(*keys, c.pauses).where(recent, c.pauses.is_not(None))
    pauses = defaultdict[object, list[bytes]](list)
    with context.database.read() as db:
        rows: Sequence[Row] = db.execute(
            matching(sums, (c.user, user)).order_by(order, *keys).limit(most)
        ).all()
        for row in db.execute(matching(paused, (c.user, user))):
            pauses[tuple(row[:-1])].append(row.pauses)
        known = select(jobs.c.key, jobs.c.id).where(
            jobs.c.key.in_([row.job_key for row in rows if by == "job"])
        )
        job_ids = {row.key: row.id for row in db.execute(known)}
    return [
        TimeRow(
            name=None if by == "fleet" else _day(row.week) if by == "week" else row[1],
            origin=row.origin,
            gpu_hours=time_spent(
                {kind: getattr(row, kind) for kind in TIME_KINDS}, pauses[tuple(row[: len(keys)])]
            ),
            job_id=job_ids.get(row.job_key) if by == "job" else None,
            user=row.user if by == "job" else None,
        )
        for row in rows
    ]


def idle_jobs(
    context: Context, scope: Scope, most: int = MOST_ROWS, user: str | None = None
) -> list[IdleJob]:
    """By the GPU-hours that they have held so far."""
    c = job_times.c
    query = select(
        jobs.c.id, c.name, c.user, c.origin, c.held_gpus.label("gpus"), c.held_idle_s.label("idle_s")
    )
    query = query.add_columns(c.has_worked).join_from(job_times, jobs, c.job_key == jobs.c.key)
    query = query.where(c.running, c.held_idle_s.is_not(None), jobs.c.ended_at.is_(None), scope.holds(jobs))
    query = matching(query, (c.user, user))
    with context.database.read() as db:
        rows = db.execute(query.order_by((c.held_gpus * c.held_idle_s).desc(), jobs.c.id).limit(most))
        return [IdleJob(**row._mapping) for row in rows]


def gpus_held_idle(db: Connection, scope: Scope) -> int:
    held = select(func.sum(job_times.c.held_gpus)).where(job_times.c.running, scope.holds(job_times))
    return round(db.scalar(held) or 0)


def _day(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).date().isoformat()

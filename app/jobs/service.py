"""Looks jobs up."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Select, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import AnyOf, Listing, Window, matching, page
from wavewatch.app.core.periods import Period
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents.tables import affected_jobs, incidents
from wavewatch.app.jobs.last_run import last_run
from wavewatch.app.jobs.rank_gauges import GaugeSpread, compare_ranks
from wavewatch.app.jobs.ranks import Member, PulseOf, job_record, members_of
from wavewatch.app.jobs.status import JOB_STATUS, JobStatus, has_status
from wavewatch.app.jobs.tables import job_times, jobs, ranks
from wavewatch.app.jobs.times import JobPace, TimeSpent, pace_and_time
from wavewatch.app.nodes.tables import nodes
from wavewatch.diagnosis.ended_jobs import explain_end
from wavewatch.diagnosis.ended_runs import JobEnding
from wavewatch.model.common import Origin, record
from wavewatch.model.jobs import Rank

_LIVE = select(func.count()).where(ranks.c.job_id == jobs.c.id, ranks.c.ended_at.is_(None))
_OPEN = (
    select(incidents.c.id)
    .where(incidents.c.job_id == jobs.c.id, incidents.c.resolved_at.is_(None))
    # Its own before its GPU's or its node's, and a hang before a slow spell.
    .order_by(incidents.c.kind != "job", incidents.c.verdict == "slow", incidents.c.id.desc())
    .limit(1)
)
_HIT = select(func.max(incidents.c.id)).where(
    incidents.c.resolved_at.is_(None),
    incidents.c.id == affected_jobs.c.incident_id,
    affected_jobs.c.job_id == jobs.c.id,
)
_INCIDENT = func.coalesce(_OPEN.scalar_subquery(), _HIT.scalar_subquery())
_JOBS = select(jobs, _LIVE.scalar_subquery().label("rank_count"), _INCIDENT.label("incident"))
_HELD = select(func.max(job_times.c.held_idle_s)).where(job_times.c.job_key == jobs.c.key)
_JOBS = _JOBS.add_columns(_HELD.where(jobs.c.ended_at.is_(None)).scalar_subquery().label("held_idle_s"))
_JOBS = _JOBS.add_columns(JOB_STATUS.label("status"))


@record
class JobSummary:
    id: int
    name: str
    user: str | None
    origin: Origin
    started_at: float
    ended_at: float | None
    rank_count: int
    incident: int | None  # the open one
    status: JobStatus
    held_idle_s: float | None = None  # for how long it has held its GPUs unused, from 5 minutes on
    account: str | None = None  # in Slurm
    namespace: str | None = None  # in Kubernetes


@record
class JobDetail(JobSummary):
    ranks: tuple[Rank, ...]
    ending: JobEnding | None = None  # how its last run ended, and why; None while it runs
    pace: JobPace | None = None  # None once it has ended
    gpu_hours: TimeSpent | None = None
    gauges: tuple[GaugeSpread, ...] = ()


@dataclass(frozen=True, kw_only=True)
class JobFilter(Period):
    state: AnyOf[Literal["running", "ended"]] = ()
    status: AnyOf[JobStatus] = ()
    origin: AnyOf[Origin] = ()
    name: str | None = None
    user: str | None = None
    node: str | None = None
    running: bool | None = None


def list_jobs(context: Context, scope: Scope, window: Window, wanted: JobFilter) -> Listing[JobSummary]:
    c = jobs.c
    query = matching(_JOBS, (c.name, wanted.name), (c.user, wanted.user), (c.origin, wanted.origin))
    query = query.where(scope.holds(jobs), *wanted.overlaps(c.started_at, c.ended_at))
    for running in (wanted.running, "running" in wanted.state if len(set(wanted.state)) == 1 else None):
        if running is not None:
            query = query.where(c.ended_at.is_(None) if running else c.ended_at.is_not(None))
    if wanted.status:
        query = query.where(has_status(*wanted.status))
    if wanted.node is not None:
        query = query.where(c.id.in_(_jobs_on(wanted.node)))
    with context.database.read() as db:
        return page(db, query, jobs.c.id, window, lambda row: JobSummary(**_summary(row)))


def _jobs_on(node: str) -> Select[Any]:
    """A rerun shares its job's row, and can be on other nodes, so only the latest run counts."""
    r, j = ranks.c, jobs.alias().c
    of_latest_run = r.ended_at.is_(None) | (r.ended_at > j.started_at) | (r.ended_at == j.ended_at)
    return select(j.id).where(nodes.c.name == node, r.node_id == nodes.c.id, j.id == r.job_id, of_latest_run)


def find_job(db: Connection, scope: Scope, job_id: int) -> Row:
    row = db.execute(_JOBS.where(jobs.c.id == job_id, scope.holds(jobs))).first()
    if row is None:
        raise NotFound(f"there is no job {job_id}")
    return row


def get_job(context: Context, scope: Scope, job_id: int) -> JobDetail:
    return job_with_members(context, scope, job_id)[0]


def job_with_members(
    context: Context, scope: Scope, job_id: int, pulse_of: PulseOf | None = None
) -> tuple[JobDetail, list[Member]]:
    with context.database.read() as db:
        row = find_job(db, scope, job_id)
        members, (pace, gpu_hours) = (
            members_of(context, db, job_record(row), pulse_of),
            pace_and_time(db, row),
        )
        job = JobDetail(
            **_summary(row),
            ranks=tuple(each.rank for each in members),
            pace=pace,
            gpu_hours=gpu_hours,
            gauges=compare_ranks(members),
            ending=None if row.ended_at is None else explain_end(last_run(db, scope, row)),
        )
    return job, members


def _summary(row: Row) -> dict[str, Any]:
    return {name: value for name, value in row._mapping.items() if name in JobSummary.__annotations__}

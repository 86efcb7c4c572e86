"""A job's status. Every list, page, filter and count takes it from here."""

from typing import Literal

from sqlalchemy import ColumnElement, case, exists, select, union

from wavewatch.app.core.stored_json import has_field
from wavewatch.app.incidents.tables import IS_HANG, affected_jobs, incidents
from wavewatch.app.jobs.tables import job_times, jobs, ranks
from wavewatch.app.nodes.tables import nodes

JobStatus = Literal["hung", "silent", "faulted", "slow", "held-idle", "paused", "running", "ended"]

_c = incidents.c
# An incident that an operator has resolved keeps its subject for as long as the trouble lasts.
LASTS = (_c.open_scope >= "") & _c.calm_since.is_(None)
_IS_EXPECTED = _c.by_design.is_(True) | (
    _c.cause.is_not(None) & has_field(_c.cause, "action", ["none"], spaced=True)
)
IS_HUNG = IS_HANG & LASTS & ~_IS_EXPECTED


def _has(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(_c.job_id == jobs.c.id, LASTS, condition).correlate(jobs)


def _is_hit(*verdicts: str) -> ColumnElement[bool]:
    """By a fault of a node that it is still on: a rerun keeps the job's id."""
    hit, r = affected_jobs.c, ranks.c
    fault = (hit.job_id == jobs.c.id, hit.incident_id == _c.id, _c.verdict.in_(verdicts), LASTS)
    there = (nodes.c.name == _c.node, r.job_id == jobs.c.id, r.node_id == nodes.c.id, r.ended_at.is_(None))
    return exists().where(*fault, *there, r.started_at <= _c.opened_at).correlate(jobs)


_HELD_IDLE = select(job_times.c.job_key).where(job_times.c.running, job_times.c.held_idle_s.is_not(None))
_PAUSED = select(job_times.c.job_key).where(job_times.c.running, job_times.c.paused_now)
JOB_STATUS = case(
    (jobs.c.ended_at.is_not(None), "ended"),
    (_has(IS_HUNG), "hung"),
    (_is_hit("silent"), "silent"),
    (_is_hit("lost", "unresponsive"), "faulted"),
    (jobs.c.key.in_(_HELD_IDLE), "held-idle"),
    (_has(IS_HANG) | jobs.c.key.in_(_PAUSED), "paused"),
    (_has((_c.kind == "job") & (_c.verdict == "slow")), "slow"),
    else_="running",
)
_idle = jobs.alias().c
_IN_TROUBLE = union(
    select(_c.job_id).where(LASTS),
    select(affected_jobs.c.job_id).where(affected_jobs.c.incident_id == _c.id, LASTS),
    select(_idle.id).where(_idle.key.in_(_HELD_IDLE)),
)


def has_status(*wanted: JobStatus) -> ColumnElement[bool]:
    """Few jobs are in trouble, so the others are not looked at."""
    if {"paused", "running", "ended"}.isdisjoint(wanted):
        few = jobs.c.id.in_(_IN_TROUBLE)
        return few & JOB_STATUS.in_(wanted)
    return JOB_STATUS.in_(wanted)

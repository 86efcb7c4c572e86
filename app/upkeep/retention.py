"""What has expired. Whatever an incident refers to stays as long as the incident does."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, exists, func, or_, select

from wavewatch.app.access.tables import audit, tokens
from wavewatch.app.captures.probes import REQUEST_LASTS_S
from wavewatch.app.captures.tables import attachments, captures, evidence, probe_requests, stacks
from wavewatch.app.core.context import Context
from wavewatch.app.delivery.tables import deliveries
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.tables import job_times, jobs, ranks
from wavewatch.app.nodes.history.samples import kept_from
from wavewatch.app.nodes.history.tables import HOUR_S, SLOT_S, chunks, samples
from wavewatch.app.nodes.record_tables import gpu_faults, gpu_placements, gpu_records, node_changes
from wavewatch.app.nodes.records.service import KEPT_DAYS
from wavewatch.app.nodes.tables import events, nodes
from wavewatch.app.rules.tables import silences
from wavewatch.model.events import EVENT_LIFE_S

DAY_S = 86_400
RECORDS_DAYS = 30
INCIDENTS_DAYS = 400
JOB_TIMES_DAYS = 91
MOST_EVENTS = 1_000_000
MOST_CAPTURES = 10_000


class Rule(NamedTuple):
    table: Table
    expired: ColumnElement[bool]
    at_once: int = 1000  # pulses wait behind each transaction


def metric_rules(context: Context) -> list[Rule]:
    oldest = kept_from(context)
    return [
        Rule(chunks, chunks.c.hour < int(oldest // HOUR_S), at_once=250),
        Rule(samples, samples.c.slot < int(oldest // SLOT_S)),
    ]


def record_rules(context: Context) -> list[Rule]:
    """In an order in which each frees what the later ones remove."""
    now = context.now()
    old, ancient = min(now - RECORDS_DAYS * DAY_S, kept_from(context)), now - INCIDENTS_DAYS * DAY_S
    taken_at = func.coalesce(captures.c.finished_at, captures.c.requested_at)  # a repeat renews an upload
    old_capture = or_(taken_at < old, _beyond(captures, MOST_CAPTURES))
    attached = attachments.c
    recent_jobs = select(jobs.c.id).where(or_(jobs.c.ended_at.is_(None), jobs.c.ended_at >= old))
    still_attached = or_(attached.incident_id.is_not(None), attached.job_id.in_(recent_jobs))
    capture_is_evidence = or_(
        exists().where(incidents.c.id == captures.c.incident_id),
        captures.c.id.in_(select(incidents.c.capture_id).where(incidents.c.capture_id.is_not(None))),
        exists().where(attached.capture_id == captures.c.id, still_attached),
    )
    job_is_needed = or_(
        exists().where(incidents.c.job_id == jobs.c.id),
        exists().where(captures.c.job_id == jobs.c.id),
        exists().where(attached.job_id == jobs.c.id),
    )
    return [
        Rule(incidents, incidents.c.resolved_at < ancient, at_once=100),
        Rule(
            captures,
            old_capture & captures.c.state.in_(("done", "failed")) & ~capture_is_evidence,
            at_once=20,
        ),
        Rule(events, or_(events.c.at < old, _beyond(events, MOST_EVENTS)) & ~_event_is_evidence()),
        Rule(ranks, (ranks.c.ended_at < old) & ~exists().where(incidents.c.job_id == ranks.c.job_id)),
        Rule(jobs, (jobs.c.ended_at < old) & ~job_is_needed, at_once=100),
        Rule(job_times, job_times.c.week < now - JOB_TIMES_DAYS * DAY_S),
        Rule(evidence, evidence.c.at < old),
        Rule(
            stacks, (stacks.c.used_at < now - HOUR_S) & ~exists().where(evidence.c.stack == stacks.c.digest)
        ),
        Rule(probe_requests, probe_requests.c.requested_at < now - REQUEST_LASTS_S),
        Rule(deliveries, (deliveries.c.state != "waiting") & (deliveries.c.created_at < old)),
        Rule(silences, (silences.c.ends_at < ancient) & (silences.c.source != "file")),
        Rule(tokens, tokens.c.expires_at <= now),
        Rule(audit, audit.c.at < ancient),
        Rule(node_changes, node_changes.c.at < ancient),
        *_gpu_record_rules(now - KEPT_DAYS * DAY_S),
    ]


def _gpu_record_rules(oldest: float) -> list[Rule]:
    placed = gpu_placements.c
    retired = placed.node_id.in_(select(nodes.c.id).where(nodes.c.retired_at < oldest))
    return [
        Rule(gpu_faults, gpu_faults.c.last_at < oldest),
        Rule(gpu_placements, (placed.until < oldest) | retired),
        Rule(gpu_records, ~exists().where(placed.record_id == gpu_records.c.id), at_once=100),
    ]


def _beyond(table: Table, most: int) -> ColumnElement[bool]:
    return table.c.id <= select(func.max(table.alias().c.id) - most).scalar_subquery()


def _event_is_evidence() -> ColumnElement[bool]:
    """It happened on a node of an incident, during it or early enough to be its cause."""
    c = incidents.c
    during = (
        c.since - max(EVENT_LIFE_S.values()) <= events.c.at,
        or_(c.resolved_at.is_(None), c.resolved_at >= events.c.at),
    )
    return or_(
        exists().where(nodes.c.id == events.c.node_id, c.node == nodes.c.name, *during),
        exists().where(ranks.c.node_id == events.c.node_id, c.job_id == ranks.c.job_id, *during),
    )

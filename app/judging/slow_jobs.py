"""Judges a job whose pace has dropped. Its incident is apart from the job's hangs, and never delays one."""

import functools
import secrets
from dataclasses import replace
from statistics import median

import msgspec
from sqlalchemy import Connection, insert, select, update

from wavewatch.app.captures.probes import latest_profiles
from wavewatch.app.captures.tables import probe_requests
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.incidents import timeline
from wavewatch.app.incidents.records import IncidentRecord, tracked
from wavewatch.app.jobs.ranks import JobRecord, Member, PulseOf, job_record, pulses_of_job
from wavewatch.app.jobs.sizes import large_jobs
from wavewatch.app.jobs.tables import job_times, jobs, ranks
from wavewatch.app.jobs.times import unpack_state
from wavewatch.app.judging.child_process import ChildProcess
from wavewatch.app.judging.clock_steps import follow_clock
from wavewatch.app.judging.job_reports import job_report
from wavewatch.app.judging.job_view import gather
from wavewatch.app.judging.node_faults import link_faults
from wavewatch.app.judging.pacing import LONGEST_GAP_S
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.app.judging.reports import Report
from wavewatch.app.nodes.history.service import gpu_history
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.tables import nodes
from wavewatch.app.rules.rule_set import RuleSet, load_rules
from wavewatch.diagnosis.detection import check_job
from wavewatch.diagnosis.endings import Ending
from wavewatch.diagnosis.pace import Track
from wavewatch.diagnosis.slow_view import Change, SlowView
from wavewatch.model.causes import Cause

_AGAIN_S, _SETTLED_AGAIN_S, _SETTLED_AFTER_S = 10, 60, 240
# Stacks are sampled before the incident opens, once more soon after, and then seldom.
_SAMPLED_AFTER_S, _SAMPLED_AGAIN_S, _THEN_EVERY_S = 80, 70, 600
_BEFORE_S, _EDGE_S, _NOW_S = 300, 40, 60
_Sampled = dict[int, tuple[int, int | None]]  # by node: the pid and start of one of its ranks


def judge(context: Context, key: str) -> float | None:
    follow_clock(context)
    now, scope, c = context.now(), f"slow:{key}", job_times.c
    with context.database.read() as db:
        job, known = db.execute(select(jobs).where(jobs.c.id == int(key))).first(), _incident(db, scope)
        row = job and db.execute(select(job_times).where(c.job_key == job.key, c.running)).first()
    state = unpack_state(row.state) if job and row and job.ended_at is None else None
    track = state.track if job and state and state.started_at == job.started_at else None
    if known and not (track and track.slow):
        _end(context, scope, track)
    if not (job and row and track and track.state in ("dropped", "slow")):
        return now + _AGAIN_S if known else None
    since_s = None if row.sampled_at is None else context.now.age(row.sampled_at)
    every_s = _SAMPLED_AGAIN_S if track.low_s < _SETTLED_AFTER_S else _THEN_EVERY_S
    sample = track.low_s >= _SAMPLED_AFTER_S and (since_s is None or since_s >= every_s)
    with context.database.read() as db:
        rules, large = load_rules(db, now, context.settings.timings), large_jobs(db, [job.family], now)
    if track.slow or sample:
        arguments = job_record(job), rules, track, known, sample
        if job.id in large:
            pulse_of = pulses_of_job(context, job.id).get
            report, sampled = context.instance(ChildProcess).call(_assess, pulse_of, *arguments)
        else:
            report, sampled = _assess(context, latest_pulses(context).get, *arguments)
        with timeline.writing(context) as db:
            if sampled is not None:
                _ask_for_samples(db, job.id, sampled, now)
                db.execute(update(job_times).where(c.id == row.id).values(sampled_at=now))
            if report:
                Reconciler(context, db).found(_incident(db, scope), report)
    if track.low_s >= _SETTLED_AFTER_S:
        return now + _SETTLED_AGAIN_S
    return now + (LONGEST_GAP_S if job.id in large else _AGAIN_S)


def _assess(
    context: Context,
    pulse_of: PulseOf,
    job: JobRecord,
    rules: RuleSet,
    track: Track,
    known: IncidentRecord | None,
    sample: bool,
) -> tuple[Report | None, _Sampled | None]:
    with context.database.read() as db:
        gathered = gather(context, db, job, rules, pulse_of)
        slow = _slow_view(context, db, job.id, gathered.members, track, known)
    # The sweep knows no rules, which can make a job a service or ignore it.
    if any(rank.process.profile != "batch" for rank in gathered.view.ranks) or rules.meant_to_wait(
        gathered.target
    ):
        return None, None
    found = [each for each in check_job(replace(gathered.view, slow=slow)) if each.verdict == "slow"]
    report = job_report(job, f"slow:{job.id}", gathered, rules, found[0]) if found else None
    if not sample or (found and found[0].cause.domain in ("node", "network")):
        return report, None
    willing = ((m.node_id, m.rank.process) for m in gathered.members if m.reading)
    return report, {node_id: (p.pid, p.start_ticks) for node_id, p in willing if not p.refusal}


def _incident(db: Connection, scope: str) -> IncidentRecord | None:
    return next(iter(tracked(db, scope)), None)


def _end(context: Context, scope: str, track: Track | None) -> None:
    with timeline.writing(context) as db:
        reconciler, known = Reconciler(context, db), _incident(db, scope)
        if known and known.resolved_at is None and (track is None or track.new_usual):
            why = "Its present pace now counts as its usual one." if track else "The job has ended."
            reconciler.resolve(known, "expired", why)
        elif known:
            reconciler.not_found(known, Ending("recovered"))


def _slow_view(
    context: Context,
    db: Connection,
    job_id: int,
    members: list[Member],
    track: Track,
    known: IncidentRecord | None,
) -> SlowView:
    now = context.now()
    began, cause = now - track.low_s, known and known.cause and msgspec.json.decode(known.cause, type=Cause)
    named = {(s.node, s.pid) for s in cause.suspects} if cause and cause.kind == "gpu-throttled" else set()
    profiles = latest_profiles(db, job_id, began)

    @functools.cache
    def histories(gpu: str) -> list[dict[str, list[float | None]]]:
        spans = ((_BEFORE_S, began - _EDGE_S), (_NOW_S, now))
        return [gpu_history(context, gpu, span_s, until=until).gauges for span_s, until in spans]

    def change_of(index: int, gauge: str) -> Change | None:
        try:
            both = histories(gpu) if (gpu := members[index].rank.gpu) else [{}]
        except NotFound:
            return None
        values = [[value for value in each.get(gauge, ()) if value is not None] for each in both]
        return Change(*map(median, values)) if all(values) else None

    return SlowView(
        track=track,
        change_of=change_of,
        readings={index: each.reading for index, each in enumerate(members) if each.reading},
        link_faults=link_faults(db, job_id, members, began),
        profiles={i: p for i, m in enumerate(members) if (p := profiles.get((m.node_id, m.process_key)))},
        throttled_before=next(
            (i for i, m in enumerate(members) if (m.rank.node, m.rank.process.pid) in named), None
        ),
    )


def _ask_for_samples(db: Connection, job_id: int, asked: _Sampled, now: float) -> None:
    """Only where the node would agree. An older agent would take this for an operator's request."""
    its_nodes = select(ranks.c.node_id).where(ranks.c.job_id == job_id)
    willing = set(
        db.scalars(select(nodes.c.id).where(nodes.c.id.in_(its_nodes), nodes.c.probe_consent == "auto"))
    )
    same: dict[str, object] = {"job_id": job_id, "requested_at": now, "sample": True}
    requests = [
        same | {"key": secrets.token_hex(12), "node_id": key, "pid": pid, "start_ticks": start_ticks}
        for key, (pid, start_ticks) in asked.items()
        if key in willing
    ]
    if requests:
        db.execute(insert(probe_requests), requests)

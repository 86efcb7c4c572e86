"""Gathers all that bears on one job: its ranks, the rules, the driver's faults and NCCL's counts."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, func, select

from wavewatch.app.captures.host import latest_counts
from wavewatch.app.captures.probes import latest_probes, probed_counts
from wavewatch.app.core.context import Context
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.ranks import JobRecord, Member, PulseOf, members_of
from wavewatch.app.jobs.tables import ranks as rank_rows
from wavewatch.app.judging.node_faults import node_faults
from wavewatch.app.nodes.service import labels_of
from wavewatch.app.nodes.tables import events
from wavewatch.app.rules.rule_set import MatchTarget, RuleSet
from wavewatch.diagnosis.communicators import compare
from wavewatch.diagnosis.driver_events import event_name
from wavewatch.diagnosis.views import JobHistory, JobView
from wavewatch.model.events import Event
from wavewatch.model.host import HostContext
from wavewatch.model.jobs import Rank
from wavewatch.model.probes import RankProbe

_FAULT_BEFORE_S = 120
_WARNING_AFTER_S = 30  # later ones come from the clean-up of victims
_MOST_EVENTS = 20_000
_PAUSES_KEPT_S, _REPEATS_WITHIN_S = 7 * 86_400, 86_400


class GatheredJob(NamedTuple):
    view: JobView
    members: list[Member]  # one for each of the view's ranks
    target: MatchTarget


def gather(
    context: Context, db: Connection, job: JobRecord, rules: RuleSet, pulse_of: PulseOf
) -> GatheredJob:
    now, members = context.now(), members_of(context, db, job, pulse_of)
    target = MatchTarget(
        nodes={node: labels_of(labels) for node, labels in {(m.rank.node, m.labels) for m in members}},
        job=job.name,
        job_id=job.id,
        user=job.user,
        workload=job.workload,
        kernels=frozenset(m.rank.capture.kernel for m in members if m.rank.capture and m.rank.capture.kernel),
    )
    effects, timings, _ = rules.effective(target)
    ranks = [each.rank for each in members]
    if effects.profile:
        ranks = [replace(rank, process=replace(rank.process, profile=effects.profile)) for rank in ranks]
    since = min((now - rank.still_s - rank.age_s for rank in ranks if rank.state == "stalled"), default=None)
    faults = {} if since is None else _faults(db, job, members, since)
    for index, event in faults.items():
        ranks[index] = replace(ranks[index], fault=event_name(event))
    probes, host = _probes(context, db, job, members)
    if since and len(ranks) > 1 and not (host and host.communicators):
        host = latest_counts(db, job.id, since)
    view = JobView(
        name=job.name,
        ranks=tuple(ranks),
        timings=timings,
        counts=compare(ranks, host),
        probes=probes,
        faults=faults,
        node_faults=node_faults(context, db, job.id, members, pulse_of),
        history=_history(db, job, now),
    )
    members = [m if m.rank is rank else m._replace(rank=rank) for m, rank in zip(members, ranks, strict=True)]
    return GatheredJob(view, members, target)


def _probes(
    context: Context, db: Connection, job: JobRecord, members: list[Member]
) -> tuple[dict[int, RankProbe], HostContext | None]:
    """Only what was read during the present stall."""
    still_s = {
        i: m.rank.still_s + m.rank.age_s for i, m in enumerate(members) if m.rank.state in ("stalled", "idle")
    }
    stored, probes, now, oldest_s = latest_probes(db, job.id) if still_s else {}, {}, context.now(), 0.0
    shortest_s = min(still_s.values(), default=0)
    for index, member in enumerate(members):
        if found := stored.get((member.node_id, member.process_key)):
            age_s = now - context.now.corrected(found.at)
            if age_s <= still_s.get(index, shortest_s):
                probes[index], oldest_s = found.probe, max(oldest_s, age_s)
    return probes, probed_counts(db, job.id, now - oldest_s - 1, now + 10) if probes else None


def _faults(db: Connection, job: JobRecord, members: list[Member], since: float) -> dict[int, Event]:
    """Critical events come first, so that no number of warnings hides one."""
    c, its_nodes = events.c, select(rank_rows.c.node_id).where(rank_rows.c.job_id == job.id)
    telling = (c.severity == "critical") | ((c.severity == "warning") & (c.at < since + _WARNING_AFTER_S))
    query = select(c.node_id, c.event).where(
        c.node_id.in_(its_nodes), c.at > since - _FAULT_BEFORE_S, telling
    )
    on_node, faults = defaultdict(list), dict[int, Event]()
    for index, member in enumerate(members):
        on_node[member.node_id].append(index)
    for node_id, packed in db.execute(query.order_by(c.severity, c.at).limit(_MOST_EVENTS)):
        event = msgspec.json.decode(packed, type=Event)
        for index in on_node[node_id]:
            if _hits(event, members[index].rank):
                faults.setdefault(index, event)
    return faults


def _hits(event: Event, rank: Rank) -> bool:
    """A warning may be a neighbour's on the same GPU, so it must name the process or its job."""
    on_its_gpu = event.pci_address is not None and event.pci_address == rank.pci_address
    its_job = event.pid is None and event.job is not None and event.job == rank.process.job
    return event.pid == rank.process.pid or (on_its_gpu and (event.severity == "critical" or its_job))


def _history(db: Connection, job: JobRecord, now: float) -> JobHistory:
    c = incidents.c
    same = (c.workload == job.workload if job.workload else c.job_id == job.id) & (c.kind == "job")
    hung = select(func.max(c.id)).where(same, c.resolution == "ended-while-stalled")
    # A run that has alerted and never gone on shows that the earlier pauses excuse nothing.
    after_id = db.scalar(hung.where(c.paged_at.is_not(None))) or 0
    query = select(c.verdict, func.max(c.pause_s)).where(
        same, c.id > after_id, c.updated_at > now - _PAUSES_KEPT_S
    )
    pauses = {verdict: pause_s or 0 for verdict, pause_s in db.execute(query.group_by(c.verdict))}
    return JobHistory(
        longest_idle_s=pauses.pop("idle", 0),
        longest_stall_s=max(pauses.values(), default=0),
        ended_while_hung=bool(
            job.workload and db.scalar(hung.where(c.resolved_at > now - _REPEATS_WITHIN_S))
        ),
    )

"""Gathers what the detectors need of many nodes, with a few queries for them all."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.incidents.records import IncidentRecord, tracked
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.app.judging.reports import previous_of
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.service import inventory_of, labels_of
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.app.nodes.tables import REFUSAL_LIFE_S, events, gpus, nodes
from wavewatch.app.rules.rule_set import MatchTarget, RuleSet
from wavewatch.diagnosis.timings import Timings
from wavewatch.diagnosis.views import NodeGpu, NodeRank, NodeView
from wavewatch.model.common import Origin
from wavewatch.model.events import EVENT_LIFE_S, Event
from wavewatch.model.processes import Process
from wavewatch.model.topology import Inventory

_EVENTS_OF_A_DEVICE = 50  # of each severity, so that a flood hides no other device and no fault


class GatheredNode(NamedTuple):
    id: int
    origin: Origin
    retired: bool
    view: NodeView
    target: MatchTarget
    incidents: list[IncidentRecord]


def scope_of(node_id: int) -> str:
    return f"node:{node_id}"


def with_job(target: MatchTarget, rank: NodeRank | None) -> MatchTarget:
    if rank is None:
        return target
    return target._replace(
        job=rank.job_name, job_id=rank.job_id, user=rank.process.user, workload=rank.process.workload
    )


def gather(
    context: Context, db: Connection, node_ids: Collection[int], rules: RuleSet
) -> Iterator[GatheredNode]:
    latest, now, listened_s, c = latest_pulses(context), context.now(), context.listened_s(), nodes.c
    pulses = {node_id: pulse for node_id in node_ids if (pulse := latest.get(node_id))}
    known = defaultdict(list)
    for incident in tracked(db, *map(scope_of, node_ids)):
        known[incident.open_scope].append(incident)
    cards, reported = _gpus(db, node_ids), _events(db, node_ids, pulses)
    running = _ranks(db, node_ids, pulses, reported.keys(), now)
    refusal = (c.refused_since, c.refused_at, c.refused_from)
    query = select(c.id, c.name, c.origin, c.labels, c.retired_at, *refusal).where(c.id.in_(node_ids))
    for row in db.execute(query).all():
        stored, target = pulses.get(row.id), MatchTarget({row.name: labels_of(row.labels)})
        fresh = stored if stored and not stored.is_stale(now) else None
        other = fresh.other if fresh and fresh.shares_name() else None
        timings_of = functools.partial(_timings, rules, target, {})
        view = NodeView(
            name=row.name,
            pulse=fresh.message().pulse if fresh else None,
            timings=timings_of(None),
            timings_of=timings_of,
            inventory=functools.cache(functools.partial(_inventory, context, row.id)),
            gpus=cards[row.id],
            ranks=tuple(running[row.id]),
            events=tuple(reported.get(row.id, ())),
            silent_s=now - stored.at if stored and not fresh else 0,
            listened_s=listened_s,
            other_machine=other.message().pulse if other else None,
            refused_from=_refused_from(row, fresh, now),
            previous=tuple(previous_of(each, now) for each in known[scope_of(row.id)] if not each.calm_since),
        )
        retired = row.retired_at is not None and not fresh
        yield GatheredNode(row.id, row.origin or "native", retired, view, target, known[scope_of(row.id)])


def _refused_from(node: Row, pulse: StoredPulse | None, now: float) -> str | None:
    """A node that has lost its credential is refused too, but then its pulses end."""
    if pulse is None or node.refused_at is None or now - node.refused_at >= REFUSAL_LIFE_S:
        return None
    return str(node.refused_from) if pulse.at >= node.refused_since + pulse.stale_after_s() else None


def _timings(
    rules: RuleSet, target: MatchTarget, known: dict[object, Timings], rank: NodeRank | None
) -> Timings:
    """The detectors ask for each GPU, and most of a node's ranks are alike."""
    key = rank and (rank.job_id, rank.process.user, rank.process.workload)
    if key not in known:
        known[key] = rules.effective(with_job(target, rank)).timings
    return known[key]


def _inventory(context: Context, node_id: int) -> Inventory:
    with context.database.read() as db:
        return (
            inventory_of(db.execute(select(nodes.c.inventory).where(nodes.c.id == node_id)).one())
            or Inventory()
        )


def _gpus(db: Connection, node_ids: Collection[int]) -> dict[int, dict[str, NodeGpu]]:
    found: dict[int, dict[str, NodeGpu]] = defaultdict(dict)
    query = (
        select(gpus)
        .where(gpus.c.node_id.in_(node_ids), gpus.c.expected)
        .order_by(gpus.c.present, gpus.c.index)
    )
    for row in db.execute(query):
        gpu = NodeGpu(
            identity=row.identity, index=row._mapping["index"], model=row.model, present=row.present
        )
        found[row.node_id][row.pci_address] = gpu
    return found


def _events(
    db: Connection, node_ids: Collection[int], pulses: dict[int, StoredPulse]
) -> dict[int, list[Event]]:
    """A restart of the node ends its faults."""
    c, found = events.c, defaultdict(list)
    place = func.row_number().over(
        partition_by=(c.node_id, c.boot, c.pci_address, c.severity), order_by=c.id.desc()
    )
    active = (
        select(c.id, place.label("place"))
        .where(c.node_id.in_(node_ids), c.active_since.is_not(None))
        .subquery()
    )
    query = select(c.node_id, c.boot, c.event).join(active, active.c.id == c.id)
    for node_id, boot, event in db.execute(
        query.where(active.c.place <= _EVENTS_OF_A_DEVICE).order_by(c.at, c.id)
    ):
        if node_id not in pulses or boot in pulses[node_id].by_boot():
            found[node_id].append(msgspec.json.decode(event, type=Event))
    return found


def _ranks(
    db: Connection,
    node_ids: Collection[int],
    pulses: dict[int, StoredPulse],
    with_events: Collection[int],
    now: float,
) -> dict[int, list[NodeRank]]:
    """A process that faults is often gone by the time that its event is judged."""
    c, found = ranks.c, defaultdict(list)
    query = select(c.node_id, c.process_key, c.process, c.ended_at, jobs.c.id, jobs.c.name).join_from(
        ranks, jobs
    )
    recent = c.node_id.in_(with_events) & (c.ended_at > now - EVENT_LIFE_S["warning"])
    query = query.where((c.node_id.in_(node_ids) & c.ended_at.is_(None)) | recent)
    for row in db.execute(query.order_by(c.node_id, c.ended_at.is_not(None), jobs.c.id, c.rank, c.id)):
        process, latest = msgspec.json.decode(row.process, type=Process), pulses.get(row.node_id)
        stored = latest and latest.by_boot().get(row.process_key.rpartition("/")[0])
        readings = stored.message().pulse.gpus if stored else ()
        addresses = tuple(
            each.pci_address for each in readings if any(u.pid == process.pid for u in each.uses)
        )
        found[row.node_id].append(
            NodeRank(
                job_id=row.id,
                job_name=row.name,
                process=process,
                pci_addresses=addresses,
                running=row.ended_at is None,
            )
        )
    return found

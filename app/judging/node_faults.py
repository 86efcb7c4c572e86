"""The faults of a job's nodes that began shortly before it stood still, or slowed down."""

from collections.abc import Iterator, Sequence

import msgspec
from sqlalchemy import ColumnElement, Connection, select

from wavewatch.app.core.context import Context
from wavewatch.app.incidents.records import IncidentRecord, find_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.ranks import Member, PulseOf
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.nodes.tables import nodes
from wavewatch.diagnosis.detection import Level
from wavewatch.diagnosis.host_faults import faults_before_stall
from wavewatch.model.causes import Cause, NodeFault

_BEFORE_S, _AFTER_S = 120, 70  # health is read about once a minute
_OF_LINKS = (
    *("gpu-pcie-width", "gpu-pcie-replays", "gpu-links", "gpu-link-errors"),
    *("port-down", "port-flapping", "port-slow", "port-errors"),
)
_MOST = 64


def node_faults(
    context: Context, db: Connection, job_id: int, members: Sequence[Member], pulse_of: PulseOf
) -> tuple[NodeFault, ...]:
    still = [each.rank for each in members if each.rank.state in ("stalled", "idle")]
    stalled = [each for each in still if each.state == "stalled"] or still
    if not stalled:
        return ()
    now = context.now()
    since = now - max(each.still_s + each.age_s for each in stalled)
    found = list(_of_gpus(db, job_id, members, since))
    for node_id, name in {each.node_id: each.rank.node for each in members}.items():
        stored = pulse_of(node_id)
        if stored and stored.needs_check and len(found) < _MOST and not stored.is_stale(now):
            found += faults_before_stall(name, stored.message().pulse, stored.at - since)
    return tuple(found)


def link_faults(db: Connection, job_id: int, members: Sequence[Member], began: float) -> dict[int, str]:
    """By index into the members. A link that was degraded long before the job slowed explains nothing."""
    of_links = incidents.c.check_name.in_(_OF_LINKS)
    by_device = {
        (each.node, each.device if each.kind == "gpu" else None): _clause(each)
        for each in _near(db, job_id, began, of_links)
    }
    # Which ranks use a port is not known, so its fault is that of all on its node.
    return {
        index: clause
        for index, rank in enumerate(each.rank for each in members)
        if (clause := by_device.get((rank.node, rank.pci_address)) or by_device.get((rank.node, None)))
    }


def _of_gpus(db: Connection, job_id: int, members: Sequence[Member], since: float) -> Iterator[NodeFault]:
    """What their health shows. The driver's events and lost GPUs are part of the ranks already."""
    c, used = incidents.c, {(each.rank.node, each.rank.pci_address) for each in members}
    grave = (c.kind == "gpu") & (c.level >= Level.FAULTED) & c.check_name.not_in(("driver-fault", "gpu-lost"))
    for each in _near(db, job_id, since, grave):
        cause = msgspec.json.decode(each.cause, type=Cause) if each.cause else None
        if cause and cause.suspects and (each.node, each.device) in used:
            yield NodeFault(cause, _clause(each), f"{each.node}/{each.device}")


def _near(db: Connection, job_id: int, at: float, condition: ColumnElement[bool]) -> list[IncidentRecord]:
    c, its_nodes = incidents.c, select(nodes.c.name).join_from(ranks, nodes).where(ranks.c.job_id == job_id)
    lasting = (c.open_scope >= "", c.resolved_at.is_(None), c.since.between(at - _BEFORE_S, at + _AFTER_S))
    return find_incidents(db, *lasting, c.node.in_(its_nodes), condition)


def _clause(incident: IncidentRecord) -> str:
    return incident.summary.partition(". ")[0].rstrip(".")

"""Looks nodes and GPUs up."""

from typing import Any

import msgspec
from sqlalchemy import Connection, Executable, bindparam, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import Listing, Window, page
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.nodes.filters import GpuFilter, NodeFilter, agent_version_of
from wavewatch.app.nodes.health import load_faults
from wavewatch.app.nodes.part_states import link_states, queue_statuses
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.schemas import GpuDetail, GpuSummary, NodeDetail, NodeSummary
from wavewatch.app.nodes.scoped import scoped_pulse
from wavewatch.app.nodes.statuses import Statuses
from wavewatch.app.nodes.tables import gpus, nodes
from wavewatch.diagnosis.health import find_faults
from wavewatch.model.pulse import GpuReading, Pulse
from wavewatch.model.topology import Inventory

_GPU_COUNT = select(func.count()).where(gpus.c.node_id == nodes.c.id, gpus.c.present).scalar_subquery()
_NODES = select(
    nodes.c.id,
    nodes.c.name,
    nodes.c.origin,
    nodes.c.consent,
    nodes.c.labels,
    nodes.c.inventory,
    _GPU_COUNT.label("gpu_count"),
)
_GPUS = select(gpus, nodes.c.name, nodes.c.origin, nodes.c.consent).join_from(gpus, nodes)
_IS_ASKED, _PRESENT_FIRST = (
    gpus.c.identity == bindparam("identity"),
    (gpus.c.present.desc(), gpus.c.id.desc()),
)
_ONE_GPU = (
    _GPUS.add_columns(nodes.c.inventory)
    .where(_IS_ASKED)
    .order_by(*_PRESENT_FIRST)
    .execution_options(blobs=True)
)
_PLACE = select(gpus.c.node_id, gpus.c.pci_address).where(_IS_ASKED).order_by(*_PRESENT_FIRST)


def list_nodes(context: Context, window: Window, wanted: NodeFilter) -> Listing[NodeSummary]:
    statuses = _statuses(context)
    query = wanted.apply(_NODES.where(nodes.c.retired_at.is_(None)), statuses).execution_options(blobs=True)
    with context.database.read() as db:
        return page(
            db,
            query,
            nodes.c.id,
            window,
            lambda row: NodeSummary(**_node(row, statuses)),
            newest_first=False,
            test=wanted.test(statuses),
        )


def find_node(db: Connection, name: str) -> Row:
    row = db.execute(_NODES.where(nodes.c.name == name)).first()
    if row is None:
        raise NotFound(f"there is no node {name}")
    return row


def get_node(context: Context, scope: Scope, name: str) -> NodeDetail:
    with context.database.read() as db:
        row = find_node(db, name)
    statuses = _statuses(context, row.id)
    stored = statuses.pulses.get(row.id)
    pulse = scoped_pulse(scope, stored.message().pulse) if stored else None
    inventory, summary = inventory_of(row), _node(row, statuses)
    found = find_faults(name, inventory, pulse) if inventory and pulse and not summary["stale"] else ()
    # A limited caller sees no incident of the node, and would not learn why it is unhealthy.
    notes = tuple(each for each in found if each.severity == "info" or scope.limited)
    return NodeDetail(**summary, inventory=inventory, pulse=pulse, notes=notes)


def list_gpus(context: Context, window: Window, wanted: GpuFilter) -> Listing[GpuSummary]:
    statuses = _statuses(context)
    with context.database.read() as db:
        return page(
            db,
            wanted.apply(_GPUS.where(gpus.c.present), statuses),
            gpus.c.id,
            window,
            lambda row: GpuSummary(**_gpu(row, statuses)),
            newest_first=False,
            test=wanted.test(statuses),
        )


def find_gpu(db: Connection, identity: str) -> Row:
    """A card that has moved to another node is found there."""
    return _one_gpu(db, _ONE_GPU, identity)


def find_place(db: Connection, identity: str) -> Row:
    """Only the GPU's `node_id` and `pci_address`, without its node's inventory."""
    return _one_gpu(db, _PLACE, identity)


def _one_gpu(db: Connection, query: Executable, identity: str) -> Row:
    row = db.execute(query, {"identity": identity}).first()
    if row is None:
        raise NotFound(f"there is no GPU {identity}")
    return row


def get_gpu(context: Context, scope: Scope, identity: str) -> GpuDetail:
    with context.database.read() as db:
        row = find_gpu(db, identity)
    statuses = _statuses(context, row.node_id)
    stored, inventory = statuses.pulses.get(row.node_id), inventory_of(row)
    pulse = scoped_pulse(scope, stored.message().pulse) if stored else None
    readings = _readings(row, pulse)
    pids = {use.pid for reading in readings for use in reading.uses}
    summary, cards = _gpu(row, statuses), (inventory or Inventory()).gpus
    facts = next((gpu for gpu in cards if gpu.identity(row.name) == identity), None)
    states = {gpu.pci_address: statuses.gpu_state(row.node_id, gpu.pci_address) for gpu in cards}
    return GpuDetail(
        **summary,
        facts=facts,
        link_states=link_states(facts, states, pulse) if facts else (),
        queue_states=queue_statuses(readings, summary["state"]),
        consent=row.consent,
        readings=readings,
        processes=tuple(each for each in pulse.processes if each.pid in pids) if pulse else (),
    )


def inventory_of(row: Row) -> Inventory | None:
    return msgspec.json.decode(row.inventory, type=Inventory) if row.inventory else None


def labels_of(packed: bytes | None) -> dict[str, str]:
    return msgspec.json.decode(packed or b"{}", type=dict[str, str])


def _statuses(context: Context, *node_ids: int) -> Statuses:
    """Of those nodes, or of all."""
    latest = latest_pulses(context)
    pulses = {key: each for key in node_ids if (each := latest.get(key))} if node_ids else latest.everything()
    with context.database.read() as db:
        return Statuses(pulses, load_faults(db, node_ids or None), context.now())


def _node(row: Row, statuses: Statuses) -> dict[str, Any]:
    stored = statuses.pulses.get(row.id)
    return {
        "name": row.name,
        "origin": row.origin,
        "consent": row.consent,
        "labels": labels_of(row.labels),
        "gpu_count": row.gpu_count,
        "last_pulse_at": stored and stored.at,
        "stale": statuses.is_stale(row.id),
        "health": statuses.node_health(row.id),
        "state": statuses.node_state(row.id),
        "agent_version": agent_version_of(row.inventory),
    }


def _readings(row: Row, pulse: Pulse | None) -> tuple[GpuReading, ...]:
    everything = pulse.gpus if pulse and row.present else ()
    return tuple(reading for reading in everything if reading.pci_address == row.pci_address)


def _gpu(row: Row, statuses: Statuses) -> dict[str, Any]:
    stored, address = statuses.pulses.get(row.node_id), row.pci_address if row.present else ""
    readings = _readings(row, stored.message().pulse if stored else None)
    return {
        "id": row.identity,
        "node": row.name,
        "index": row.index,
        "pci_address": row.pci_address,
        "vendor": row.vendor,
        "model": row.model,
        "origin": row.origin,
        "state": statuses.gpu_state(row.node_id, address),
        "health": statuses.gpu_health(row.node_id, row.pci_address, row.present),
        "stalled_s": max((reading.stalled_s for reading in readings), default=0),
        "gauges": readings[0].gauges if readings else None,
        "last_pulse_at": stored and stored.at,
    }

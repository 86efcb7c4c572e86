"""Gathers what the nodes last said. A family's lines stand together, so all is read before any is sent."""

import functools
import math
import threading
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wavewatch.app.core.context import Context
from wavewatch.app.core.precedence import give_way
from wavewatch.app.core.scope import Scope
from wavewatch.app.metrics.exposition import labels
from wavewatch.app.metrics.hardware import Hardware, Unit, hardware_of
from wavewatch.app.nodes.health import NO_GAUGES, READ_STATES, Faults, gpu_health, load_faults, node_health
from wavewatch.app.nodes.history.formats import from_little_endian, pack_gauges
from wavewatch.app.nodes.inventory_cache import InventoryCache
from wavewatch.app.nodes.outlines import Outline, Outlines, Tenant, gauges_of, readings_of
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.model.health import Health
from wavewatch.model.pulse import GAUGES


class Node(NamedTuple):
    hardware: Hardware
    outline: Outline | None  # None while it is silent
    health: Health
    heard_at: float | None


@dataclass
class Fleet:
    """By column. All but `nodes` have an entry for each card, and after it for each of its partitions."""

    nodes: list[Node] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)
    states: list[str] = field(default_factory=list)
    healths: list[Health] = field(default_factory=list)  # of a partition, its card's
    owners: list[tuple[str, ...]] = field(default_factory=list)  # as labels
    stalled_s: list[float] = field(default_factory=list)
    gauges: "array[float]" = field(default_factory=lambda: array("f"))  # all of one entry, then the next's

    def column(self, name: str) -> Sequence[float]:
        """With NaN for unknown."""
        if name == "memory_total_bytes":
            return [math.nan if unit.memory_bytes is None else unit.memory_bytes for unit in self.units]
        return self.stalled_s if name == "stalled_s" else self.gauges[GAUGES.index(name) :: len(GAUGES)]


class _Inventories:
    def __init__(self, _context: Context) -> None:
        self.cache, self.lock = InventoryCache(hardware_of), threading.Lock()


def gather(context: Context, scope: Scope, wanted: Mapping[str, set[str]]) -> Fleet:
    """`wanted` has the values that each label may have. A missing label counts as empty."""
    inventories, outlines = context.instance(_Inventories), context.instance(Outlines)
    with inventories.lock:
        everyone = inventories.cache.read(context, give_way)
    with context.database.read() as db:
        faults = load_faults(db)
    now, latest, fleet = context.now(), latest_pulses(context).everything(), Fleet()
    owners_on = functools.lru_cache(maxsize=256)(functools.partial(_owners, scope))
    for node in everyone:
        give_way()
        if wanted and not all(node.labels.get(name, "") in values for name, values in wanted.items()):
            continue
        stored, layout = latest.get(node.id), node.layout
        outline = outlines.of(node.id, stored) if stored and not stored.is_stale(now) else None
        health = _add_healths(fleet, node, faults.get(node.id, {}), stored, now)
        fleet.nodes.append(Node(node, outline, health, stored.at if stored else None))
        fleet.labels += [node.named + each for each in layout.labels]
        fleet.units += layout.units
        fleet.owners += owners_on(outline, layout.places)
        if stored and outline and outline.plain and stored.cards == layout.addresses:
            fleet.states += stored.states
            fleet.stalled_s += [0] * len(stored.states)
            fleet.gauges += from_little_endian("f", stored.gauges)
        else:
            _add_decoded(fleet, node, stored, now)
    return fleet


def _add_healths(
    fleet: Fleet, node: Hardware, faults: Faults, stored: StoredPulse | None, now: float
) -> Health:
    """Gives the node's own. Nearly all are plainly well."""
    addresses = node.layout.addresses
    is_read = stored and stored.cards == addresses != () and READ_STATES.issuperset(stored.states)
    if stored and is_read and not faults and not stored.is_stale(now):
        fleet.healths += ["ok"] * len(addresses)
        return "ok"
    fleet.healths += [gpu_health(faults, stored, each, now) for each in addresses]
    return node_health(faults, stored, now)


def _add_decoded(fleet: Fleet, node: Hardware, latest: StoredPulse | None, now: float) -> None:
    stored = None if latest is None or latest.is_stale(now) else latest
    readings = readings_of(stored) if stored else ()
    positions = {(each.pci_address, each.partition): n for n, each in enumerate(readings)}
    found = [positions.get(place) for place in node.layout.places]
    missing = "silent" if latest and not stored else "unknown"
    for (address, partition), n in zip(node.layout.places, found, strict=True):
        if latest and partition is None:
            fleet.states.append(latest.state_of(address, now))
        else:
            fleet.states.append(missing if n is None else readings[n].activity)
    fleet.stalled_s += [math.nan if n is None else readings[n].stalled_s for n in found]
    if stored and stored.cards == node.layout.addresses:
        packed = stored.gauges
    else:
        gauges = gauges_of(stored, readings) if stored else ()
        packed = b"".join([NO_GAUGES if n is None else pack_gauges(gauges[n]) for n in found])
    fleet.gauges += from_little_endian("f", packed)


def _owners(
    scope: Scope, outline: Outline | None, places: tuple[tuple[str, str | None], ...]
) -> list[tuple[str, ...]]:
    if outline is None:
        return [()] * len(places)
    named = {each: _owner(each) if scope.sees(each) else "" for each in outline.tenants}
    once = {
        uses: tuple(sorted({named[each] for each in uses} - {""})) for uses in {u[2] for u in outline.uses}
    }
    on = {(address, partition): once[uses] for address, partition, uses in outline.uses}
    return [on.get(place, ()) for place in places]


def _owner(tenant: Tenant) -> str:
    pod = {"pod": tenant.pod, "pod_namespace": tenant.namespace}
    return labels({"job_name": tenant.job_name, "user": tenant.user, "slurm_job": tenant.slurm_job} | pod)

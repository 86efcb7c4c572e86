"""A running rank's state, from its node's latest pulse."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from wavewatch.app.core.context import Context
from wavewatch.app.nodes.stored_pulse import StoredPulse, process_key
from wavewatch.model.jobs import Rank, RankCapture, RankState
from wavewatch.model.processes import Process
from wavewatch.model.pulse import GpuReading, GpuUse

_STATES: dict[str | None, RankState] = {
    "lost": "lost",
    "stalled": "stalled",
    "working": "working",
    "kernels-end": "working",
    "idle": "idle",
}
_WORST_FIRST = ("lost", "stalled", "working", "unknown", "idle")


class Card(NamedTuple):
    identity: str
    number: int
    model: str | None


class SeenProcess(NamedTuple):
    stored: StoredPulse
    process: Process
    uses: list[tuple[GpuReading, GpuUse]]
    is_first: bool  # on the first of the machines that share the node's name


def running_processes(latest: StoredPulse | None) -> dict[str, SeenProcess]:
    """By process key. A pulse is decoded once, however a job's ranks are spread over its nodes."""
    found = {}
    for stored in latest.by_boot().values() if latest else ():
        message, uses = stored.message(), defaultdict(list)
        for gpu in message.pulse.gpus:
            for use in gpu.uses:
                uses[use.pid].append((gpu, use))
        for each in message.pulse.processes:
            found[process_key(message.boot, each)] = SeenProcess(
                stored, each, uses[each.pid], stored is latest
            )
    return found


def running_rank(
    context: Context,
    now: float,
    node: str,
    seen: SeenProcess,
    cards: Mapping[str, Card],
    capture: RankCapture | None,
) -> tuple[Rank, GpuReading | None]:
    stored, process, uses, _ = seen
    if not uses:
        return Rank(node=node, process=process, state="unknown", gpu_count=0), None
    reading, use = uses[0] if len(uses) == 1 else min(uses, key=precedence)
    state, still_s, last_state = state_of(use), use.stalled_s or use.idle_s, None
    if stored.is_stale(now):
        # The time for which no server listened is no silence of the node.
        listened_s = context.listened_s()
        still_s = now - stored.at if listened_s > stored.stale_after_s() else listened_s
        state, last_state = "silent", state
    # The inventory is not that of a second machine with the node's name.
    card = cards.get(reading.pci_address) if seen.is_first else None
    footprint, load = _footprint(reading, use) if state == "stalled" else (None, ())
    rank = Rank(
        node=node,
        process=process,
        state=state,
        still_s=still_s,
        gpu=card.identity if card else None,
        gpu_index=card.number if card else None,
        gpu_count=len({gpu.pci_address for gpu, _ in uses}),
        holds_memory=any(each.memory_bytes != 0 for _, each in uses),
        evidence=reading.evidence,
        footprint=footprint,
        load=load,
        gpu_model=card.model if card else None,
        capture=capture,
        age_s=max(now - stored.at, 0),
        last_state=last_state,
        pci_address=reading.pci_address,
    )
    return rank, None if state == "silent" else reading


def state_of(use: GpuUse) -> RankState:
    """A stall is not over just because the driver has stopped answering."""
    return _STATES.get(use.activity, "stalled" if use.stalled_s else "unknown")


def precedence(pair: tuple[GpuReading, GpuUse]) -> tuple[int, float, float]:
    return _WORST_FIRST.index(state_of(pair[1])), -pair[1].stalled_s, pair[1].idle_s


def _footprint(reading: GpuReading, use: GpuUse) -> tuple[str | None, tuple[float, ...]]:
    """Counters tell of a process only if it had the whole GPU, for the whole interval."""
    gauges = reading.gauges
    units, occupancy = gauges.compute_units_active_percent, gauges.occupancy_percent
    if use.activity != "stalled":
        return None, ()
    if use.resident_waves is not None:
        return f"{use.resident_waves} waves", (use.resident_waves,)
    shared = any(other.pid != use.pid and other.busy is not False for other in reading.uses)
    if units is None or occupancy is None or shared or (gauges.engine_active_percent or 100) < 99.9:
        return None, ()
    return f"{units:.1f}% of the chip, {occupancy:.2f}% occupancy", (units, occupancy)

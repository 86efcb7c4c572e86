"""The latest state of every GPU at once, straight from memory."""

import array
import sys

from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Invalid
from wavewatch.app.history.formats import GAUGES, GAUGES_BYTES, rounded
from wavewatch.app.pulses.heard import Heard, summarise, unpack_pulse
from wavewatch.model.common import record


@record
class GpuStates:
    """By column. The GPUs follow each other in the order of `nodes`, so many of each as `gpu_counts` says."""

    gauge: str
    nodes: list[str]
    last_pulse_at: list[float]
    gpu_counts: list[int]
    pci_addresses: list[str]
    states: list[str]  # as in a GPU's `state`
    values: list[float | None]  # of the gauge, to three decimals


def gpu_states(context: Context, gauge: str) -> GpuStates:
    if gauge not in GAUGES:
        raise Invalid(f"there is no gauge {gauge}; there are {', '.join(GAUGES)}")
    context.latest.refresh()
    now, names, latest = context.now(), context.latest.names(), context.latest.everything()
    node_ids = [node_id for node_id in names if node_id in latest]
    pulses = [_of_this_release(latest[node_id]) for node_id in node_ids]
    addresses: list[str] = []
    states: list[str] = []
    values, position = array.array("f"), GAUGES.index(gauge)
    for heard in pulses:
        addresses += heard.cards
        states += ("silent",) * len(heard.cards) if heard.is_stale(now) else heard.states
        values += array.array("f", heard.gauges)[position :: len(GAUGES)]
    if sys.byteorder == "big":
        values.byteswap()
    return GpuStates(
        gauge=gauge,
        nodes=[names[node_id] for node_id in node_ids],
        last_pulse_at=[heard.at for heard in pulses],
        gpu_counts=[len(heard.cards) for heard in pulses],
        pci_addresses=addresses,
        states=states,
        values=rounded(values, 3),
    )


def _of_this_release(heard: Heard) -> Heard:
    """A server that knows fewer gauges or more may have packed them."""
    if len(heard.gauges) == GAUGES_BYTES * len(heard.cards):
        return heard
    return summarise(heard.at, unpack_pulse(heard.body), heard.body)

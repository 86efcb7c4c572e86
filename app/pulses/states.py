"""The latest state of every GPU at once, straight from memory."""

import functools
import struct

from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Invalid
from wavewatch.app.history.formats import GAUGES, GAUGES_BYTES, rounded
from wavewatch.app.pulses.heard import summarise, unpack_pulse
from wavewatch.model.common import record


@record
class GpuStates:
    """By column. `states` and `values` go through the nodes in turn, and through each one's layout."""

    gauge: str
    layouts: list[tuple[str, ...]]  # the PCI addresses of a node's GPUs; most nodes share them
    nodes: list[str]
    node_layouts: list[int]  # positions in `layouts`
    last_pulse_at: list[float]
    states: list[str]  # as in a GPU's `state`
    values: list[float | None]  # of the gauge, to three decimals


def gpu_states(context: Context, gauge: str) -> GpuStates:
    if gauge not in GAUGES:
        raise Invalid(f"there is no gauge {gauge}; there are {', '.join(GAUGES)}")
    context.latest.refresh()
    now, latest, position = context.now(), context.latest.everything(), GAUGES.index(gauge)
    layouts: dict[tuple[str, ...], int] = {}
    nodes, node_layouts, times, states, values = [], [], [], list[str](), list[float]()
    cards, layout, picker = None, 0, _picker(position, 0)
    for node_id, name in context.latest.names().items():
        if (heard := latest.get(node_id)) is None:
            continue
        if heard.cards is not cards:
            cards = heard.cards
            layout, picker = layouts.setdefault(cards, len(layouts)), _picker(position, len(cards))
        if len(heard.gauges) != picker.size:  # packed by a release with fewer gauges, or more
            heard = summarise(heard.at, unpack_pulse(heard.body), heard.body)
        nodes.append(name)
        node_layouts.append(layout)
        times.append(heard.at)
        states += ("silent",) * len(cards) if heard.is_stale(now) else heard.states
        values += picker.unpack(heard.gauges)
    return GpuStates(
        gauge=gauge,
        layouts=list(layouts),
        nodes=nodes,
        node_layouts=node_layouts,
        last_pulse_at=times,
        states=states,
        values=rounded(values, 3),
    )


@functools.lru_cache(maxsize=256)
def _picker(position: int, cards: int) -> struct.Struct:
    """Unpacks one gauge of each card, and skips the others."""
    return struct.Struct("<" + f"{4 * position}xf{GAUGES_BYTES - 4 * position - 4}x" * cards)

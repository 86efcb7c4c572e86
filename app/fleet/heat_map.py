"""Every GPU by state or by a gauge. Above a thousand GPUs, a cell stands for some neighbouring nodes."""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from wavewatch.app.core.context import Context
from wavewatch.app.fleet.digests import GAUGES, Names
from wavewatch.app.fleet.index import Sighted, name_order, snapshot
from wavewatch.app.fleet.schemas import Block, FleetMap, GpuCell, MapGroup, MapQuery, NodeCells

WORRYING_FIRST = (
    *("lost", "unresponsive", "stalled", "silent", "unread", "unknown"),
    *("working", "kernels-end", "idle", "asleep"),
)
_MOST_CELLS = 1280  # a node's name counts as two
_MOST_BLOCKS = 480
_MOST_GROUPS = 40
_MOST_CHOICES = 50
Picked = tuple[Sighted, Sequence[int]]  # a node, and the positions of some of its GPUs


def fleet_map(context: Context, query: MapQuery) -> FleetMap:
    fleet = snapshot(context)
    picked = _filtered(fleet.nodes, query)
    gauge = GAUGES.index(query.show) if query.show in GAUGES else None
    everywhere = Counter(chain.from_iterable([each.states for each in fleet.nodes]))
    groups = _grouped(picked, query.group)
    members = sum(len(group) for _, _, group in groups)
    matching = Counter(_states(picked))
    small = len(picked) == 1 or matching.total() + 2 * members <= _MOST_CELLS
    run = 0 if small else math.ceil(members / _MOST_BLOCKS)
    made = [_group(name, merged, group, gauge, run) for name, merged, group in groups]
    values = [block.value for group in made for block in group.blocks]
    values += [cell.value for group in made for node in group.nodes for cell in node.gpus]
    return FleetMap(
        node_count=len(fleet.nodes),
        gpu_count=everywhere.total(),
        states=_in_order(everywhere),
        origins=tuple(sorted({each.node.origin for each in fleet.nodes if each.node.origin})),
        unread_nodes=fleet.unread,
        oldest_pulse_at=fleet.oldest_at,
        choices=_choices(fleet.nodes),
        matching_states=_in_order(matching),
        highest=max((value for value in values if value is not None), default=None),
        groups=made,
    )


def _filtered(nodes: list[Sighted], query: MapQuery) -> list[Picked]:
    def order(each: Sighted) -> str:
        return name_order(each.node.name)

    start = bisect_left(nodes, name_order(query.first), key=order)
    nodes = nodes[start : bisect_right(nodes, name_order(query.last), key=order) if query.last else None]
    for label in filter(None, query.label.split(",")):
        key, equals, value = label.strip().partition("=")
        nodes = [n for n in nodes if key in n.node.labels and (not equals or n.node.labels[key] == value)]
    picked: list[Picked] = [(each, range(len(each.states))) for each in nodes if each.states]
    for facet in ("job", "user", "vendor", "model", "state"):
        if wanted := getattr(query, facet):
            picked = _split(picked, facet).get(wanted, [])
    return picked


def _split(picked: list[Picked], facet: str) -> dict[str, list[Picked]]:
    """A GPU that two jobs share is in both their groups. "" is for those with no value."""
    groups: dict[str, list[Picked]] = {}
    for entry in picked:
        sighted, positions = entry
        column = _column(sighted, facet)
        if column.count(column[0]) == len(column):  # nearly always, and eight times as fast
            for name in _names(column[0]):
                groups.setdefault(name, []).append(entry)
            continue
        shares: dict[str, list[int]] = {}
        for position in positions:
            for name in _names(column[position]):
                shares.setdefault(name, []).append(position)
        for name, share in shares.items():
            groups.setdefault(name, []).append((sighted, share))
    return groups


def _column(sighted: Sighted, facet: str) -> Sequence[str | Names]:
    node, digest, states = sighted
    if facet in ("job", "user"):
        return ("",) if digest is None else digest.jobs if facet == "job" else digest.users
    if facet in ("vendor", "model"):
        return node.vendors if facet == "vendor" else node.models
    return states if facet == "state" else (node.labels.get(facet.removeprefix("label:"), ""),)


def _names(value: str | Names) -> Names:
    return (value,) if isinstance(value, str) else value or ("",)


def _grouped(picked: list[Picked], facet: str) -> list[tuple[str | None, int, list[Picked]]]:
    """The worrying groups come first, so that they are never among those that are merged."""
    if not facet:
        return [(None, 0, picked)] if picked else []
    groups, calm = _split(picked, facet), WORRYING_FIRST.index("unread")
    worry = {name: min(WORRYING_FIRST.index(_worst(_states(group))), calm) for name, group in groups.items()}
    names = heapq.nsmallest(_MOST_GROUPS, groups, key=lambda name: (worry[name], not name, name))
    shown: list[tuple[str | None, int, list[Picked]]] = [
        (name or None, 0, groups.pop(name)) for name in names
    ]
    rest: dict[int, Sequence[int]] = {}
    for sighted, positions in chain.from_iterable(groups.values()):
        known = rest.get(sighted.node.id)
        rest[sighted.node.id] = sorted({*known, *positions}) if known else positions
    merged = [(sighted, rest[sighted.node.id]) for sighted, _ in picked if sighted.node.id in rest]
    return [*shown, (None, len(groups), merged)] if groups else shown


def _group(name: str | None, merged: int, members: list[Picked], gauge: int | None, run: int) -> MapGroup:
    starts = range(0, len(members), run) if run else ()
    blocks = [_block(members[start : start + run], gauge) for start in starts]
    return MapGroup(
        name=name,
        merged=merged,
        gpu_count=sum([len(positions) for _, positions in members]),
        state=_worst([block.state for block in blocks] or _states(members)),
        nodes=[] if run else [_cells(entry, gauge) for entry in members],
        blocks=blocks,
    )


def _cells(entry: Picked, gauge: int | None) -> NodeCells:
    (node, _, states), positions = entry
    gpus = [
        GpuCell(
            id=node.identities[p],
            index=node.indexes[p],
            state=states[p],
            value=_highest([(entry[0], (p,))], gauge),
        )
        for p in positions
    ]
    return NodeCells(name=node.name, gpus=gpus)


def _block(members: list[Picked], gauge: int | None) -> Block:
    states = _states(members)
    state = _worst(states)
    return Block(
        first=members[0][0].node.name,
        last=members[-1][0].node.name,
        gpu_count=len(states),
        state=state,
        state_count=states.count(state),
        value=_highest(members, gauge),
    )


def _highest(members: list[Picked], gauge: int | None) -> float | None:
    if gauge is None:
        return None
    values: list[float] = []
    for (_, digest, states), positions in members:
        if digest and states[0] != "silent":  # an old value must not pass for a present one
            column = digest.gauges[gauge :: len(GAUGES)]
            values += column if len(positions) == len(column) else [column[p] for p in positions]
    return max(filter(math.isfinite, values), default=None)


def _states(members: list[Picked]) -> list[str]:
    found: list[str] = []
    for (_, _, states), positions in members:
        found += states if len(positions) == len(states) else [states[p] for p in positions]
    return found


def _worst(states: Iterable[str]) -> str:
    return min(set(states), key=WORRYING_FIRST.index)


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {state: counts[state] for state in WORRYING_FIRST if counts[state]}


def _choices(nodes: list[Sighted]) -> dict[str, list[str]]:
    def some(columns: Iterable[Iterable[str]]) -> list[str]:
        return heapq.nsmallest(_MOST_CHOICES, set(chain.from_iterable(columns)) - {""})

    sample = nodes[:: len(nodes) // 500 + 1]  # these are only suggestions, so some nodes will do
    digests = [each.digest for each in sample if each.digest]
    return {
        "vendor": some({each.node.vendors for each in nodes}),
        "model": some({each.node.models for each in nodes}),
        "job": some(names for digest in digests for names in digest.jobs),
        "user": some(names for digest in digests for names in digest.users),
        "label": some([f"{key}={value}"[:200] for key, value in n.node.labels.items()] for n in sample),
        "label_key": some([key[:200] for key in each.node.labels] for each in sample),
    }

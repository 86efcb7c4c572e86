"""Every GPU by state or by a gauge. Above a thousand GPUs, a cell stands for some neighbouring nodes."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable
from itertools import chain

from wavewatch.app.core.context import Context
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet.gpu_healths import GpuHealths
from wavewatch.app.dashboard.fleet.index import NodeRow, snapshot
from wavewatch.app.dashboard.fleet.schemas import Block, FleetMap, GpuCell, MapGroup, MapQuery, NodeCells
from wavewatch.app.dashboard.fleet.selection import Group, filtered, grouped, worst
from wavewatch.app.nodes.history.formats import from_little_endian
from wavewatch.app.nodes.schemas import WORST_STATES_FIRST
from wavewatch.model.pulse import GAUGES

_MOST_CELLS = 1280  # a node's name counts as two
_MOST_BLOCKS = 480
_MOST_CHOICES = 50


def fleet_map(context: Context, scope: Scope, query: MapQuery) -> FleetMap:
    fleet = snapshot(context, scope)
    picked, healths = filtered(fleet.nodes, query), GpuHealths(context, fleet.nodes)
    picked = healths.only(picked, query.health) if query.health else picked
    gauge = GAUGES.index(query.show) if query.show in GAUGES else None
    groups, everywhere = grouped(picked, query.group), _count_states(fleet.nodes)
    members = sum(len(group.members) for group in groups)
    cells = sum([len(each.states) + 2 for group in groups for each in group.members])
    run = 0 if len(picked) == 1 or cells <= _MOST_CELLS else math.ceil(members / _MOST_BLOCKS)
    made = [_group(group, gauge, run, healths) for group in groups]
    values = [block.value for group in made for block in group.blocks]
    values += [cell.value for group in made for node in group.nodes for cell in node.gpus]
    return FleetMap(
        node_count=len(fleet.nodes),
        gpu_count=sum(everywhere.values()),
        states=everywhere,
        differing_nodes=sum([1 for each in fleet.nodes if each.node.differences]),
        origins=tuple(sorted(filter(None, {each.node.origin for each in fleet.nodes}))),
        unread_nodes=fleet.unread,
        oldest_pulse_at=fleet.oldest_at,
        choices=_choices(fleet.nodes),
        matching_states=_count_states(picked),
        matching_healths=healths.count(picked),
        highest=max((value for value in values if value is not None), default=None),
        groups=made,
    )


def _group(group: Group, gauge: int | None, run: int, healths: GpuHealths) -> MapGroup:
    name, merged, members = group
    starts = range(0, len(members), run) if run else ()
    return MapGroup(
        name=name,
        merged=merged,
        gpu_count=sum([len(each.states) for each in members]),
        nodes=[] if run else [_cells(each, gauge, healths) for each in members],
        blocks=[_block(members[start : start + run], gauge, healths) for start in starts],
    )


def _cells(row: NodeRow, gauge: int | None, healths: GpuHealths) -> NodeCells:
    node, values = row.node, _values(row, gauge) or [math.nan] * len(row.states)
    in_use = row.digest.in_use if row.digest else None
    gpus = [
        GpuCell(
            id=node.identities[at],
            index=node.indexes[at],
            state=state,
            value=_highest([value]),
            held=state == "idle" and bool(in_use and in_use[at]),
            health=health,
        )
        for at, state, value, health in zip(row.positions, row.states, values, healths.of(row), strict=True)
    ]
    return NodeCells(name=node.name, gpus=gpus, differs=bool(node.differences))


def _block(members: list[NodeRow], gauge: int | None, healths: GpuHealths) -> Block:
    state, (health, health_count) = worst(members), next(iter(healths.count(members).items()))
    return Block(
        first=members[0].node.name,
        last=members[-1].node.name,
        gpu_count=sum([len(each.states) for each in members]),
        state=state,
        state_count=sum([each.states.count(state) for each in members]),
        health=health,
        health_count=health_count,
        value=None if gauge is None else _highest(_all_values(members, gauge)),
    )


def _all_values(rows: list[NodeRow], gauge: int) -> Iterable[float]:
    """In no order. Nearly all nodes are whole and as their inventory says, and are taken in one go."""
    whole, others = list[bytes](), list[float]()
    for row in rows:
        stored, addresses = row.stored, row.node.addresses
        if (
            stored
            and stored.cards == addresses
            and len(row.states) == len(addresses)
            and row.states[0] != "silent"
        ):
            whole.append(stored.gauges)
        else:
            others += _values(row, gauge)
    return chain(from_little_endian("f", b"".join(whole))[gauge :: len(GAUGES)], others)


def _values(row: NodeRow, gauge: int | None) -> list[float]:
    """A silent node has none: an old value must not pass for a present one."""
    if gauge is None or row.stored is None or row.states[0] == "silent":
        return []
    column = from_little_endian("f", row.stored.gauges)[gauge :: len(GAUGES)].tolist()
    if row.stored.cards != row.node.addresses:
        by_card = dict(zip(row.stored.cards, column, strict=True))
        column = [by_card.get(each, math.nan) for each in row.node.addresses]
    return column if len(column) == len(row.positions) else [column[at] for at in row.positions]


def _highest(values: Iterable[float]) -> float | None:
    return max(filter(math.isfinite, values), default=None)


def _count_states(nodes: list[NodeRow]) -> dict[str, int]:
    counts = Counter[str]()
    for states, alike in Counter([each.states for each in nodes]).items():
        for state in states:
            counts[state] += alike
    return {state: counts[state] for state in WORST_STATES_FIRST if counts[state]}


def _choices(nodes: list[NodeRow]) -> dict[str, list[str]]:
    def some(columns: Iterable[Iterable[str]]) -> list[str]:
        return heapq.nsmallest(_MOST_CHOICES, set(chain.from_iterable(columns)) - {""})

    sample = nodes[:: len(nodes) // 500 + 1]  # jobs, users and labels are only suggestions
    digests = [each.digest for each in sample if each.digest]
    return {
        "vendor": some({each.node.vendors for each in nodes}),
        "model": some({each.node.models for each in nodes}),
        "job": some(names for digest in digests for names in digest.jobs),
        "user": some(names for digest in digests for names in digest.users),
        "label": some([f"{key}={value}"[:200] for key, value in n.node.labels.items()] for n in sample),
        "label_key": some([key[:200] for key in each.node.labels] for each in sample),
        "fact_name": some(profile.values for profile in {each.node.profile for each in sample}),
    }

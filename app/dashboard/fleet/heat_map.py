"""Every GPU by state or by a gauge. Above a thousand GPUs, a cell stands for some neighbouring nodes."""

import math
from collections.abc import Iterable
from itertools import chain

from wavewatch.app.core.context import Context
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet.gpu_healths import GpuHealths
from wavewatch.app.dashboard.fleet.index import NodeRow
from wavewatch.app.dashboard.fleet.job_keys import JobKey
from wavewatch.app.dashboard.fleet.map_jobs import jobs_of, running_jobs
from wavewatch.app.dashboard.fleet.overview import Overview, count_states
from wavewatch.app.dashboard.fleet.schemas import (
    Block,
    FleetMap,
    GpuCell,
    MapGroup,
    MapJob,
    MapQuery,
    NodeCells,
)
from wavewatch.app.dashboard.fleet.selection import Group, filtered, grouped, of_job, only, worst
from wavewatch.app.dashboard.fleet.usage import GpuUsages
from wavewatch.app.jobs.tables import jobs
from wavewatch.app.nodes.history.formats import from_little_endian
from wavewatch.model.pulse import GAUGES

_MOST_CELLS = 1280  # a node's name counts as two
_MOST_BLOCKS = 480


def fleet_map(context: Context, scope: Scope, query: MapQuery, fleet: Overview) -> FleetMap:
    picked, healths, usages = filtered(fleet.nodes, query), fleet.healths, fleet.usages
    if query.job_id:
        picked = of_job(
            picked, next(iter(running_jobs(context, scope, jobs.c.id == int(query.job_id))), None)
        )
    if query.health:
        picked = only(picked, lambda row: [each == query.health for each in healths.of(row)])
    if query.usage:
        picked = [row for row in picked if query.usage in usages.of(row)]
        picked = only(picked, lambda row: [each == query.usage for each in usages.of(row)])
    if query.suspect:
        picked = list(filter(usages.suspects, picked))
        picked = only(picked, lambda row: [at in usages.suspects(row) for at in row.positions])
    gauge = GAUGES.index(query.show) if query.show in GAUGES else None
    groups = grouped(picked, query.group, lambda row: "hung" in usages.of(row))
    everywhere, used = fleet.state_counts, fleet.usage_counts
    is_whole = sum([len(each.states) for each in picked]) == sum(everywhere.values())
    members = sum(len(group.members) for group in groups)
    cells = sum([len(each.states) + 2 for group in groups for each in group.members])
    run = 0 if len(picked) == 1 or cells <= _MOST_CELLS else math.ceil(members / _MOST_BLOCKS)
    named = zip(groups, jobs_of(context, scope, groups), strict=True)
    made = [_group(group, job, gauge, run, healths, usages) for group, job in named]
    values = [block.value for group in made for block in group.blocks]
    values += [cell.value for group in made for node in group.nodes for cell in node.gpus]
    return FleetMap(
        node_count=len(fleet.nodes),
        gpu_count=sum(everywhere.values()),
        states=everywhere,
        usages=used,
        differing_nodes=fleet.differing_nodes,
        origins=fleet.origins,
        unread_nodes=fleet.unread,
        oldest_pulse_at=fleet.oldest_at,
        choices=fleet.choices,
        matching_states=everywhere if is_whole else count_states(picked),
        matching_healths=healths.count(picked),
        matching_usages=used if is_whole else usages.count(picked),
        matching_suspects=usages.count_suspects(picked),
        highest=max((value for value in values if value is not None), default=None),
        groups=made,
    )


def _group(
    group: Group, job: MapJob | None, gauge: int | None, run: int, healths: GpuHealths, usages: GpuUsages
) -> MapGroup:
    name, merged, members = group
    starts = range(0, len(members), run) if run else ()
    return MapGroup(
        name=name.name if isinstance(name, JobKey) else name,
        job=job,
        merged=merged,
        gpu_count=sum([len(each.states) for each in members]),
        nodes=[] if run else [_cells(each, gauge, healths, usages) for each in members],
        blocks=[_block(members[start : start + run], gauge, healths, usages) for start in starts],
    )


def _cells(row: NodeRow, gauge: int | None, healths: GpuHealths, usages: GpuUsages) -> NodeCells:
    node, values = row.node, _values(row, gauge) or [math.nan] * len(row.states)
    in_use, suspects = row.digest.in_use if row.digest else None, usages.suspects(row)
    columns = zip(row.positions, row.states, values, healths.of(row), usages.of(row), strict=True)
    gpus = [
        GpuCell(
            id=node.identities[at],
            index=node.indexes[at],
            state=state,
            value=_highest([value]),
            held=state == "idle" and bool(in_use and in_use[at]),
            health=health,
            usage=usage,
            suspect_in=suspects.get(at),
        )
        for at, state, value, health, usage in columns
    ]
    return NodeCells(name=node.name, gpus=gpus, differs=bool(node.differences))


def _block(members: list[NodeRow], gauge: int | None, healths: GpuHealths, usages: GpuUsages) -> Block:
    state, (health, health_count) = worst(members), next(iter(healths.count(members).items()))
    return Block(
        first=members[0].node.name,
        last=members[-1].node.name,
        gpu_count=sum([len(each.states) for each in members]),
        state=state,
        state_count=sum([each.states.count(state) for each in members]),
        health=health,
        health_count=health_count,
        hung_count=sum([usages.of(each).count("hung") for each in members]),
        suspect_count=usages.count_suspects(members),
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

"""Filters and groups the fleet's GPUs, a node at a time."""

import heapq
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from wavewatch.app.dashboard.fleet.digests import Names, name_order
from wavewatch.app.dashboard.fleet.drift import having
from wavewatch.app.dashboard.fleet.index import NodeRow
from wavewatch.app.dashboard.fleet.schemas import MapQuery
from wavewatch.app.nodes.schemas import WORST_STATES_FIRST

_MOST_GROUPS = 40


class Group(NamedTuple):
    name: str | None
    merged: int
    members: list[NodeRow]


def filtered(nodes: list[NodeRow], query: MapQuery) -> list[NodeRow]:
    def order(each: NodeRow) -> str:
        return each.node.order

    end = bisect_right(nodes, name_order(query.last), key=order) if query.last else None
    nodes = [
        each for each in nodes[bisect_left(nodes, name_order(query.first), key=order) : end] if each.states
    ]
    for label in filter(None, query.label.split(",")):
        key, equals, value = label.strip().partition("=")
        nodes = [n for n in nodes if key in n.node.labels and (not equals or n.node.labels[key] == value)]
    if query.fact:
        has = having(query.fact)
        nodes = [each for each in nodes if has(each.node.profile)]
    if query.differs:
        nodes = [each for each in nodes if each.node.differences]
    for facet in ("job", "user", "vendor", "model", "state"):
        if wanted := getattr(query, facet):
            nodes = _split(nodes, facet).get(wanted, [])
    return nodes


def grouped(nodes: list[NodeRow], facet: str) -> list[Group]:
    """The groups with the worst states come first, so that they are the last to be merged."""
    if not facet:
        return [Group(None, 0, nodes)] if nodes else []
    groups, harmless = _split(nodes, facet), WORST_STATES_FIRST.index("unknown")
    severity = {
        name: min(WORST_STATES_FIRST.index(worst(members)), harmless) for name, members in groups.items()
    }
    names = heapq.nsmallest(_MOST_GROUPS, groups, key=lambda name: (severity[name], not name, name))
    shown = [Group(name or None, 0, groups.pop(name)) for name in names]
    if not groups:
        return shown
    rest: dict[int, NodeRow] = {}
    for share in chain.from_iterable(groups.values()):
        known = rest.setdefault(share.node.id, share)
        if known is not share:
            states = dict(zip([*known.positions, *share.positions], known.states + share.states, strict=True))
            rest[share.node.id] = _share(share, sorted(states.items()))
    return [*shown, Group(None, len(groups), [rest[each.node.id] for each in nodes if each.node.id in rest])]


def worst(members: Iterable[NodeRow]) -> str:
    return min(chain.from_iterable({each.states for each in members}), key=WORST_STATES_FIRST.index)


def _split(nodes: list[NodeRow], facet: str) -> dict[str, list[NodeRow]]:
    """A GPU that two jobs share is in both their groups. "" is for those with no value."""
    groups: dict[str, list[NodeRow]] = defaultdict(list)
    for row, column in zip(nodes, _columns(nodes, facet), strict=True):
        if column.count(column[0]) == len(column):  # nearly always, and eight times as fast
            for name in _names(column[0]):
                groups[name].append(row)
            continue
        shares: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for position, state in zip(row.positions, row.states, strict=True):
            for name in (state,) if facet == "state" else _names(column[position]):
                shares[name].append((position, state))
        for name, share in shares.items():
            groups[name].append(_share(row, share))
    return groups


def _columns(nodes: list[NodeRow], facet: str) -> Iterable[Sequence[str | Names]]:
    """For each node, a value for each of its GPUs, or one for all."""
    match facet:
        case "job":
            return (each.digest.jobs if each.digest else ("",) for each in nodes)
        case "user":
            return (each.digest.users if each.digest else ("",) for each in nodes)
        case "vendor":
            return (each.node.vendors for each in nodes)
        case "model":
            return (each.node.models for each in nodes)
        case "state":
            return (each.states for each in nodes)
    kind, _, key = facet.partition(":")
    if kind == "fact":
        return ((each.node.profile.values.get(key, ""),) for each in nodes)
    return ((each.node.labels.get(key, ""),) for each in nodes)


def _names(value: str | Names) -> Names:
    return (value,) if isinstance(value, str) else value or ("",)


def _share(whole: NodeRow, gpus: list[tuple[int, str]]) -> NodeRow:
    positions, states = zip(*gpus, strict=True)
    return NodeRow(whole.node, whole.stored, whole.digest, positions, states)

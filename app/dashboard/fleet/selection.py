"""Filters and groups the fleet's GPUs, a node at a time."""

import heapq
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from wavewatch.app.core.schema import Row
from wavewatch.app.dashboard.fleet.digests import name_order
from wavewatch.app.dashboard.fleet.drift import having
from wavewatch.app.dashboard.fleet.index import NodeRow
from wavewatch.app.dashboard.fleet.job_keys import JobKey, is_job
from wavewatch.app.dashboard.fleet.schemas import MapQuery
from wavewatch.app.dashboard.fleet.typed_names import meant
from wavewatch.app.nodes.schemas import WORST_STATES_FIRST

_MOST_GROUPS = 40
Name = str | JobKey


class Group(NamedTuple):
    name: Name | None
    merged: int
    members: list[NodeRow]


def filtered(nodes: list[NodeRow], query: MapQuery) -> list[NodeRow]:
    def order(each: NodeRow) -> str:
        return each.node.order

    end = bisect_right(nodes, name_order(query.last), key=order) if query.last else None
    nodes = [
        each for each in nodes[bisect_left(nodes, name_order(query.first), key=order) : end] if each.states
    ]
    for label in filter(str.strip, query.label.split(",")):
        nodes = _labelled(nodes, label)
    if query.fact:
        has = having(query.fact)
        nodes = [each for each in nodes if has(each.node.profile)]
    if query.differs:
        nodes = [each for each in nodes if each.node.differences]
    for facet in ("job", "user", "vendor", "model", "state"):
        if wanted := getattr(query, facet).strip():
            groups = _split(nodes, facet)
            nodes = _joined(nodes, [groups[name] for name in meant(groups, wanted)])
    return nodes


def of_job(nodes: list[NodeRow], job: Row | None) -> list[NodeRow]:
    if job is None:
        return []
    named = [each for each in nodes if each.digest and job.name in each.digest.job_names]
    return [
        share
        for key, shares in _split(named, "job").items()
        if isinstance(key, JobKey) and key.name == job.name
        for share in shares
        if share.stored and is_job(key, share.stored, job)
    ]


def only(nodes: list[NodeRow], kept: Callable[[NodeRow], Sequence[bool]]) -> list[NodeRow]:
    """`kept` says of each of a row's GPUs whether it stays."""
    found = []
    for row in nodes:
        if all(stays := kept(row)):
            found.append(row)
        elif any(stays):
            gpus = zip(row.positions, row.states, stays, strict=True)
            found.append(_share(row, [(at, state) for at, state, keep in gpus if keep]))
    return found


def grouped(nodes: list[NodeRow], facet: str, is_hung: Callable[[NodeRow], bool]) -> list[Group]:
    """The groups with the worst states come first, so that they are the last to be merged."""
    if not facet:
        return [Group(None, 0, nodes)] if nodes else []

    def precedence(name: Name) -> tuple[int, bool, tuple[str, ...]]:
        state = "stalled" if any(map(is_hung, groups[name])) else "unknown"
        severity = min(map(WORST_STATES_FIRST.index, (worst(groups[name]), state)))
        return severity, not name, (name,) if isinstance(name, str) else name

    groups = _split(nodes, facet)
    names = heapq.nsmallest(_MOST_GROUPS, groups, key=precedence)
    shown = [Group(name or None, 0, groups.pop(name)) for name in names]
    return [*shown, Group(None, len(groups), _joined(nodes, list(groups.values())))] if groups else shown


def worst(members: Iterable[NodeRow]) -> str:
    return min(chain.from_iterable({each.states for each in members}), key=WORST_STATES_FIRST.index)


def _labelled(nodes: list[NodeRow], label: str) -> list[NodeRow]:
    key, equals, value = (part.strip() for part in label.partition("="))
    keys = meant(set(chain.from_iterable(each.node.labels for each in nodes)), key)
    own = [[row.node.labels[each] for each in keys if each in row.node.labels] for row in nodes]
    values = {value, *meant(set(chain.from_iterable(own)), value)}
    return [
        row for row, its in zip(nodes, own, strict=True) if its and not (equals and values.isdisjoint(its))
    ]


def _joined(nodes: list[NodeRow], groups: list[list[NodeRow]]) -> list[NodeRow]:
    """In the order of `nodes`, and each GPU once."""
    if len(groups) == 1:
        return groups[0]
    rest: dict[int, NodeRow] = {}
    for share in chain.from_iterable(groups):
        known = rest.setdefault(share.node.id, share)
        if known is not share:
            states = dict(zip([*known.positions, *share.positions], known.states + share.states, strict=True))
            rest[share.node.id] = _share(share, sorted(states.items()))
    return [rest[each.node.id] for each in nodes if each.node.id in rest]


def _split(nodes: list[NodeRow], facet: str) -> dict[Name, list[NodeRow]]:
    """A GPU that two jobs share is in both their groups. "" is for those with no value."""
    groups: dict[Name, list[NodeRow]] = defaultdict(list)
    for row, column in zip(nodes, _columns(nodes, facet), strict=True):
        if column.count(column[0]) == len(column):  # nearly always, and eight times as fast
            for name in _names(column[0]):
                groups[name].append(row)
            continue
        shares: dict[Name, list[tuple[int, str]]] = defaultdict(list)
        for position, state in zip(row.positions, row.states, strict=True):
            for name in (state,) if facet == "state" else _names(column[position]):
                shares[name].append((position, state))
        for name, share in shares.items():
            groups[name].append(_share(row, share))
    return groups


def _columns(nodes: list[NodeRow], facet: str) -> Iterable[Sequence[str | tuple[Name, ...]]]:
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


def _names(value: str | tuple[Name, ...]) -> tuple[Name, ...]:
    return (value,) if isinstance(value, str) else value or ("",)


def _share(whole: NodeRow, gpus: list[tuple[int, str]]) -> NodeRow:
    positions, states = zip(*gpus, strict=True)
    return NodeRow(whole.node, whole.stored, whole.digest, positions, states)

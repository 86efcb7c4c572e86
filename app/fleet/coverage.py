"""Which nodes can detect a hang, which can capture one, and why the others cannot."""

from collections.abc import Iterable

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Window
from wavewatch.app.fleet.index import Sighted, snapshot
from wavewatch.app.fleet.schemas import Coverage, Gap, NodeCoverage
from wavewatch.model.topology import Capability

_SILENT = Capability(name="", available=False, detail="the node is silent", remedy="Start its agent.")
_MOST_GAPS, _NODES_OF_A_GAP = 20, 12
_Row = tuple[Sighted, Capability, Capability]


def coverage(context: Context, window: Window) -> Coverage:
    fleet = snapshot(context)
    rows: list[_Row] = [
        (each, _SILENT, _SILENT)
        if "silent" in each.states
        else (each, each.node.detection, each.node.capture)
        for each in fleet.nodes
    ]
    rows.sort(key=lambda row: 2 * row[1].available + row[2].available)
    first = int(window.cursor or 0)
    end = first + window.limit
    return Coverage(
        node_count=len(rows),
        unread_nodes=fleet.unread,
        detecting=sum(row[1].available for row in rows),
        capturing=sum(row[2].available for row in rows),
        detection_gaps=_gaps((each, can) for each, can, _ in rows if not can.available),
        capture_gaps=_gaps((each, can) for each, _, can in rows if not can.available),
        items=[_node(*row) for row in rows[first:end]],
        next=str(end) if end < len(rows) else None,
    )


def _gaps(lacking: Iterable[tuple[Sighted, Capability]]) -> list[Gap]:
    reasons: dict[tuple[str, str | None], list[str]] = {}
    for sighted, capability in lacking:
        reasons.setdefault((capability.detail or "", capability.remedy), []).append(sighted.node.name)
    commonest = sorted(reasons.items(), key=lambda item: -len(item[1]))[:_MOST_GAPS]
    return [
        Gap(detail=detail, remedy=remedy, node_count=len(names), nodes=names[:_NODES_OF_A_GAP])
        for (detail, remedy), names in commonest
    ]


def _node(sighted: Sighted, detection: Capability, capture: Capability) -> NodeCoverage:
    return NodeCoverage(
        name=sighted.node.name,
        origin=sighted.node.origin,
        silent=detection is _SILENT,
        detects=detection.available,
        detection=detection.detail,
        captures=capture.available,
        capture=capture.detail,
    )

"""Which nodes can detect a hang, which can capture one, and why the others cannot."""

from collections.abc import Iterable

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Window, page_of
from wavewatch.app.dashboard.fleet.digests import NodeFacts
from wavewatch.app.dashboard.fleet.index import FleetIndex
from wavewatch.app.dashboard.fleet.schemas import Coverage, Gap, NodeCoverage
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.model.topology import Capability

_SILENT = Capability(name="", available=False, detail="the node is silent", remedy="Start its agent.")
_MOST_GAPS, _NODES_OF_A_GAP = 20, 12


def coverage(context: Context, window: Window) -> Coverage:
    known, unread = context.instance(FleetIndex).inventories(context)
    now = context.now()
    silent = {key for key, pulse in latest_pulses(context).everything().items() if pulse.is_stale(now)}
    rows = [
        (node, _SILENT, _SILENT)
        if node.id in silent and node.addresses
        else (node, node.detection, node.capture)
        for node in known
    ]
    rows.sort(key=lambda row: 2 * row[1].available + row[2].available)
    undetecting, detection_gaps = _gaps((node, detection) for node, detection, _ in rows)
    unable, capture_gaps = _gaps((node, capture) for node, _, capture in rows)
    shown = page_of(rows, window)
    return Coverage(
        node_count=len(rows),
        unread_nodes=unread,
        detecting=len(rows) - undetecting,
        capturing=len(rows) - unable,
        detection_gaps=detection_gaps,
        capture_gaps=capture_gaps,
        items=[_node(*each) for each in shown.items],
        next=shown.next,
    )


def _gaps(nodes: Iterable[tuple[NodeFacts, Capability]]) -> tuple[int, list[Gap]]:
    """How many nodes lack the capability, and the commonest reasons."""
    reasons: dict[tuple[str, str | None], list[str]] = {}
    for node, capability in nodes:
        if not capability.available:
            reasons.setdefault((capability.detail or "", capability.remedy), []).append(node.name)
    commonest = sorted(reasons.items(), key=lambda item: -len(item[1]))[:_MOST_GAPS]
    return sum(map(len, reasons.values())), [
        Gap(detail=detail, remedy=remedy, node_count=len(names), nodes=names[:_NODES_OF_A_GAP])
        for (detail, remedy), names in commonest
    ]


def _node(node: NodeFacts, detection: Capability, capture: Capability) -> NodeCoverage:
    return NodeCoverage(
        name=node.name,
        origin=node.origin,
        detects=detection.available,
        detection=detection.detail,
        captures=capture.available,
        capture=capture.detail,
        differs=bool(node.differences),
    )

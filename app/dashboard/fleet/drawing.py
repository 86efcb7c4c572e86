"""Lays a node out: NUMA nodes on top, then network ports, GPUs under those, and their links below."""

from collections.abc import Sequence
from typing import NamedTuple

from wavewatch.app.nodes.part_states import LinkState, link_states
from wavewatch.app.nodes.schemas import GpuSummary
from wavewatch.model.network import MOST_PORTS, Adapter
from wavewatch.model.pulse import Pulse
from wavewatch.model.topology import Gpu, Inventory, Link, NumaNode

BOX_WIDTH, _PITCH = 108, 122
_NUMA_BOTTOM, _GPU_TOP, _GPU_BOTTOM, _SWITCH_TOP = 48, 80, 148, 184
_MOST_GPUS = 32
_PORT_TOP, _PORT_PITCH, _PORTS_IN_A_COLUMN = 60, 26, 3


class NumaBox(NamedTuple):
    x: int
    width: int
    id: int | None
    facts: NumaNode | None


class GpuBox(NamedTuple):
    x: int
    facts: Gpu
    summary: GpuSummary | None


class PortBox(NamedTuple):
    x: int
    y: int
    name: str
    adapter: Adapter


class Wire(NamedTuple):
    path: str
    state: LinkState
    title: str


class Drawing(NamedTuple):
    width: int
    height: int
    numa_nodes: list[NumaBox]
    gpus: list[GpuBox]
    wires: list[Wire]
    switch: str | None  # the kind of link that it joins
    kinds: list[str]
    ports: list[PortBox]
    drop: int  # by which the ports push the GPUs and their links down
    host_wires: list[Wire]


_Ports = list[tuple[str, Adapter]]


def draw(inventory: Inventory, summaries: Sequence[GpuSummary], pulse: Pulse | None) -> Drawing | None:
    gpus = inventory.gpus[:_MOST_GPUS]
    if not gpus:
        return None
    numa_facts = {numa.id: numa for numa in inventory.numa_nodes[:_MOST_GPUS]}
    summary_of = {summary.pci_address: summary for summary in summaries}
    beside, apart = _place_ports(inventory, gpus)
    numa_boxes, boxes, ports, x = [], list[GpuBox](), list[PortBox](), 1
    for numa in sorted({*numa_facts, *apart, *(gpu.numa_node for gpu in gpus)}, key=lambda n: (n is None, n)):
        near = sorted((gpu for gpu in gpus if gpu.numa_node == numa), key=lambda gpu: gpu.index)
        columns, rest = [beside[gpu.pci_address] for gpu in near], apart.get(numa, [])
        columns += [rest[n : n + _PORTS_IN_A_COLUMN] for n in range(0, len(rest), _PORTS_IN_A_COLUMN)]
        slots = max(len(columns), 1)
        facts = None if numa is None else numa_facts.get(numa)
        numa_boxes.append(NumaBox(x, (slots - 1) * _PITCH + BOX_WIDTH, numa, facts))
        boxes += [GpuBox(x + n * _PITCH, gpu, summary_of.get(gpu.pci_address)) for n, gpu in enumerate(near)]
        for n, column in enumerate(columns):
            ports += [
                PortBox(x + n * _PITCH, _PORT_TOP + row * _PORT_PITCH, *p) for row, p in enumerate(column)
            ]
        x += slots * _PITCH
    states = {each.pci_address: each.state for each in summaries}
    links = {
        box.x: list(zip(box.facts.links, link_states(box.facts, states, pulse), strict=True)) for box in boxes
    }
    wires, switch, kinds = _wires(boxes, links)
    drop = max((port.y + _PORT_PITCH + 8 - _GPU_TOP for port in ports), default=0)
    ends = {port.x: port.y for port in ports} | {box.x: _GPU_TOP + drop for box in boxes}
    pcie = {left: state for left, own in links.items() for link, state in own if link.kind == "pcie"}
    host_wires = [
        Wire(f"M{left + BOX_WIDTH // 2} {_NUMA_BOTTOM}V{end}", pcie.get(left, "unknown"), "to the host")
        for left, end in ends.items()
    ]
    width, height = x - _PITCH + BOX_WIDTH + 1, _SWITCH_TOP + 40 if wires else _GPU_BOTTOM + 2
    return Drawing(width, height + drop, numa_boxes, boxes, wires, switch, kinds, ports, drop, host_wires)


def _place_ports(
    inventory: Inventory, gpus: Sequence[Gpu]
) -> tuple[dict[str, _Ports], dict[int | None, _Ports]]:
    """By their GPU, and the rest by their NUMA node. Those equally near several GPUs are spread out."""
    beside: dict[str, _Ports] = {gpu.pci_address: [] for gpu in gpus}
    apart: dict[int | None, _Ports] = {}
    adapters = inventory.host.adapters if inventory.host else ()
    ports = [(port.name, each) for each in adapters for port in each.ports][:MOST_PORTS]
    for name, adapter in sorted(ports, key=lambda port: len(port[1].nearest_gpus)):
        near = [beside[address] for address in adapter.nearest_gpus if address in beside]
        (min(near, key=len) if near else apart.setdefault(adapter.numa_node, [])).append((name, adapter))
    return beside, apart


def _wires(
    boxes: list[GpuBox], links: dict[int, list[tuple[Link, LinkState]]]
) -> tuple[list[Wire], str | None, list[str]]:
    middles = {box.facts.pci_address: box.x + BOX_WIDTH // 2 for box in boxes}
    wires: dict[tuple[int, int], Wire] = {}
    switch, kinds = None, set()
    for box in boxes:
        x = middles[box.facts.pci_address]
        for link, state in links[box.x]:
            peer = middles.get(link.peer or "", 0 if link.peer == "switch" else None)
            if peer is None or peer == x or link.indirect:
                continue
            if peer:
                depth = _GPU_BOTTOM + 24 + 70 * abs(peer - x) // max(middles.values())
                path = f"M{x} {_GPU_BOTTOM}C{x} {depth} {peer} {depth} {peer} {_GPU_BOTTOM}"
            else:
                path, switch = f"M{x} {_GPU_BOTTOM}V{_SWITCH_TOP}", link.kind
            key = (min(x, peer), max(x, peer))
            kinds.add(link.kind)
            if state in ("down", "degraded") or key not in wires:
                wires[key] = Wire(path, state, f"{link.count} of {link.kind[:24]}, {state}")
    return list(wires.values()), switch, sorted(kinds)

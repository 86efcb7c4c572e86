"""A node's inventory and readings as a tree for the terminal."""

from collections.abc import Sequence

from rich.tree import Tree

from wavewatch.cli.output import line, show
from wavewatch.diagnosis.labels import state_label
from wavewatch.diagnosis.wording import count, size
from wavewatch.model.events import Event
from wavewatch.model.pulse import GpuReading, Pulse
from wavewatch.model.topology import Capability, Inventory, Link, MemoryPool, ReportedGpu

SEVERITY_STYLES = {"critical": "bold red", "warning": "yellow", "info": "dim"}
# Saved reports give these among a GPU's properties.
_READINGS = ("utilisation", "memory activity", "memory used", "power", "power limit", "temperature")


def print_node(inventory: Inventory, pulse: Pulse, events: Sequence[Event]) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in inventory.versions.items())
    origin = None if inventory.origin == "native" else (f"({inventory.origin})", "magenta")
    root = Tree(line((count(len(inventory.gpus), "GPU"), "bold"), origin, (versions, "dim")))
    for capability in inventory.capabilities:
        _add_capability(root, capability)
    for health in pulse.collectors:
        if health.state in ("failed", "blocked"):
            root.add(line((health.state, "bold red"), health.name, health.detail))
    for numa in inventory.numa_nodes:
        memory = size(numa.memory_bytes) if numa.memory_bytes else None
        branch = root.add(line((f"NUMA node {numa.id}", "bold"), numa.cpus and f"CPUs {numa.cpus}", memory))
        _add_pools(branch, numa.pools)
        for warning in numa.warnings:
            branch.add(line(("warning", "yellow"), warning))
    for gpu in inventory.gpus:
        branch = add_gpu(root, gpu)
        for reading in pulse.gpus:
            if reading.pci_address == gpu.pci_address:
                _add_reading(branch, reading, pulse)
    for event in events:
        add_event(root, event)
    show(root)


def add_gpu(tree: Tree, gpu: ReportedGpu) -> Tree:
    branch = tree.add(
        line(
            ("GPU" if gpu.index is None else f"GPU {gpu.index}", "bold"),
            gpu.model or gpu.vendor,
            gpu.pci_address,
            gpu.architecture,
            count(gpu.compute_units, "compute unit") if gpu.compute_units else None,
            None if gpu.numa_node is None else f"NUMA node {gpu.numa_node}",
        )
    )
    if readings := [f"{name} {gpu.properties[name]}" for name in _READINGS if name in gpu.properties]:
        branch.add(line(("readings", "dim"), ", ".join(readings)))
    if faults := gpu.properties.get("faults"):
        branch.add(line(("faults", "bold red"), state_label(faults)))
    if processes := gpu.properties.get("processes"):
        branch.add(line(("processes", "dim"), processes))
    for capability in gpu.capabilities:
        _add_capability(branch, capability)
    _add_pools(branch, gpu.pools)
    for partition in gpu.partitions:
        units = count(partition.compute_units, "compute unit") if partition.compute_units else None
        branch.add(line(("partition", "dim"), partition.id, partition.name, units))
    if links := [_link(link) for link in gpu.links if not link.indirect]:
        branch.add(line(("links", "dim"), ", ".join(links)))
    return branch


def _link(link: Link) -> str:
    width = f" x{link.count}" if link.count > 1 else ""
    return f"{link.kind}{width} to {link.peer or '?'}{' (down)' if link.active is False else ''}"


def add_event(tree: Tree, event: Event) -> None:
    repeats = f"x{event.count}" if event.count > 1 else None
    process = None if event.pid is None else f"pid {event.pid} {event.program or ''}".strip()
    severity = (event.severity, SEVERITY_STYLES[event.severity])
    branch = tree.add(
        line(severity, (event.name, "bold"), repeats, event.pci_address, process, event.meaning)
    )
    if event.follow_ups:
        later = (f"{f.kind}{'' if f.code is None else f' {f.code}'} x{f.count}" for f in event.follow_ups)
        branch.add(line(("then", "dim"), ", ".join(later)))
    if event.action:
        branch.add(line(("what to do", "dim"), event.action))


def _add_capability(tree: Tree, capability: Capability) -> None:
    mark = ("yes", "green") if capability.available else ("no ", "yellow")
    branch = tree.add(line(mark, capability.name, (capability.detail or "", "dim")))
    if capability.remedy:
        branch.add(line(("to fix", "cyan"), capability.remedy))


def _add_pools(tree: Tree, pools: Sequence[MemoryPool]) -> None:
    for pool in pools:
        total = "size unknown" if pool.size_bytes is None else size(pool.size_bytes)
        tree.add(line(("pool", "dim"), pool.name, total, ", ".join(pool.roles)))


def _add_reading(tree: Tree, reading: GpuReading, pulse: Pulse) -> None:
    part = None if reading.partition is None else f"partition {reading.partition}"
    branch = tree.add(line(("now", "dim"), part, (reading.activity, "bold"), reading.evidence))
    if reading.health and reading.health.faults:
        branch.add(line(("faults", "bold red"), ", ".join(map(state_label, reading.health.faults))))
    processes = {process.pid: process for process in pulse.processes}
    for use in reading.uses:
        process = processes[use.pid]
        rank = None if process.rank is None else f"rank {process.rank}"
        memory = None if use.memory_bytes is None else size(use.memory_bytes)
        branch.add(line(f"pid {use.pid}", process.program, process.user, process.job_name, rank, memory))
    for group in reading.queue_groups:
        branch.add(line(f"queue group {group.primary}", count(len(group.queues), "queue")))
    if reading.queues:
        branch.add(line(count(len(reading.queues), "queue"), "in no group"))

"""The series of each node and each GPU."""

import functools
from collections.abc import Iterator, Sequence

from wavewatch.app.metrics.exposition import Column, Family, Present, labels
from wavewatch.app.metrics.fleet import Fleet, Node

_ABOUT = {
    "utilization_percent": "Share of time with any kernel resident; a hung GPU shows 1.",
    "memory_activity_percent": "Share of time spent reading or writing memory.",
    "memory_used_bytes": "Device memory in use.",
    "memory_total_bytes": "Size of the device memory.",
    "power_watts": "Power drawn.",
    "power_limit_watts": "The power limit in force.",
    "temperature_celsius": "Temperature of the chip.",
    "memory_temperature_celsius": "Temperature of the memory.",
    "core_clock_mhz": "Clock of the compute units.",
    "memory_clock_mhz": "Clock of the memory.",
    "engine_active_percent": "Share of time in which the engine was active.",
    "compute_units_active_percent": "Share of the compute units with a wave resident.",
    "occupancy_percent": "Share of the wave slots in use.",
    "integer_percent": "Use of the integer pipes.",
    "tensor_percent": "Use of the tensor pipes.",
    "fp64_percent": "Use of the FP64 pipes.",
    "fp32_percent": "Use of the FP32 pipes.",
    "fp16_percent": "Use of the FP16 pipes.",
    "dram_percent": "Use of the memory bandwidth.",
    "pcie_sent_bytes_per_s": "Sent over PCIe.",
    "pcie_received_bytes_per_s": "Received over PCIe.",
    "link_sent_bytes_per_s": "Sent over the links between GPUs.",
    "link_received_bytes_per_s": "Received over the links between GPUs.",
    "corrected_errors": "Corrected memory errors, as the driver counts them.",
    "uncorrected_errors": "Uncorrected memory errors, as the driver counts them.",
    "stalled_s": "How long the GPU has been busy while nothing moves.",
}
# Prometheus wants base units.
_UNITS = (
    ("_percent", "_ratio", 0.01),
    ("_mhz", "_hertz", 1e6),
    ("_per_s", "_per_second", 1),
    ("_s", "_seconds", 1),
    ("_errors", "_errors_total", 1),
    ("", "", 1),
)


def families(fleet: Fleet) -> Iterator[Family]:
    yield from _of_nodes(fleet.nodes)
    yield from _of_units(fleet)
    for column, about in _ABOUT.items():
        ending, base, scale = next(unit for unit in _UNITS if column.endswith(unit[0]))
        name = f"wavewatch_gpu_{column.removesuffix(ending)}{base}"
        samples = Column(fleet.labels, fleet.column(column), decimals_of(column), scale)
        yield Family(name, about, samples, "counter" if name.endswith("_total") else "gauge")


def decimals_of(column: str) -> int:
    """Those that a gauge's 32 bits hold."""
    return 5 if column.endswith("_percent") else 0 if "_bytes" in column else 3


def _of_nodes(nodes: Sequence[Node]) -> Iterator[Family]:
    up = ((node.hardware.named, node.outline is not None) for node in nodes)
    yield Family("wavewatch_node_up", "1 while the node's pulses arrive.", up)
    yield Family(
        "wavewatch_node_last_pulse_timestamp_seconds",
        "When the node's newest pulse was taken.",
        ((node.hardware.named, node.heard_at) for node in nodes),
    )
    agents = ((node.hardware.named, node.hardware.agent_version) for node in nodes)
    yield Family(
        "wavewatch_agent_info",
        "The version of the node's agent.",
        Present(f"{named},{_label('version', version)}" for named, version in agents if version),
    )
    yield Family(
        "wavewatch_node_health",
        "1 for the node's health: ok, warning, critical or unknown.",
        Present(f'{node.hardware.named},health="{node.health}"' for node in nodes),
    )
    yield Family("wavewatch_collector_up", "0 if the collector has failed or is blocked.", _collectors(nodes))


def _of_units(fleet: Fleet) -> Iterator[Family]:
    uuids = (uuid for node in fleet.nodes for uuid in node.hardware.uuids)
    infos = (
        f'{named},{unit.info},uuid="{uuid}"' if uuid else f"{named},{unit.info}"
        for named, unit, uuid in zip(fleet.labels, fleet.units, uuids, strict=True)
    )
    yield Family("wavewatch_gpu_info", "What the GPU or partition is.", Present(infos))
    states = zip(fleet.labels, fleet.states, strict=True)
    yield Family(
        "wavewatch_gpu_state",
        "1 for the state that the GPU is in.",
        Present(f'{named},state="{state}"' for named, state in states),
    )
    healths = zip(fleet.labels, fleet.units, fleet.healths, strict=True)
    yield Family(
        "wavewatch_gpu_health",
        "1 for the GPU's health: ok, warning, critical or unknown.",
        Present(f'{named},health="{health}"' for named, unit, health in healths if unit.part is None),
    )
    owned = zip(fleet.labels, fleet.owners, strict=True)
    yield Family(
        "wavewatch_gpu_owner_info",
        "Whose processes are on the GPU.",
        Present(f"{named},{owner}" for named, owners in owned for owner in owners),
    )


def _collectors(nodes: Sequence[Node]) -> Column:
    named, working = list[str](), list[float]()
    for node in nodes:
        for collector, works in _collector_labels(node.outline.collectors) if node.outline else ():
            named.append(f"{node.hardware.named},{collector}")
            working.append(works)
    return Column(named, working, 0)


@functools.lru_cache(maxsize=64)
def _collector_labels(collectors: tuple[tuple[str, str], ...]) -> list[tuple[str, bool]]:
    works = {_label("collector", name or "?"): state == "ok" for name, state in collectors if state != "off"}
    return list(works.items())


@functools.lru_cache(maxsize=64)
def _label(name: str, value: str) -> str:
    return labels({name: value})

"""Nodes and GPUs as the API and the pages show them."""

from typing import Literal, get_args

from wavewatch.app.nodes.part_states import LinkState, QueueStatus
from wavewatch.model.common import Origin, Vendor, record
from wavewatch.model.health import Health, HealthFinding
from wavewatch.model.messages import Consent
from wavewatch.model.processes import Process
from wavewatch.model.pulse import Gauges, GpuReading, Pulse
from wavewatch.model.topology import Gpu, Inventory

# An activity, or "silent". The worst come first.
GpuState = Literal[
    "lost", "unresponsive", "stalled", "silent", "unknown", "working", "kernels-end", "idle", "asleep"
]
WORST_STATES_FIRST: tuple[str, ...] = get_args(GpuState)


@record
class NodeSummary:
    name: str
    origin: Origin | None
    consent: Consent | None
    labels: dict[str, str]
    gpu_count: int
    last_pulse_at: float | None
    stale: bool
    health: Health
    state: str  # its most worrying GPU's, so it is idle only if none works
    agent_version: str | None


@record
class NodeDetail(NodeSummary):
    inventory: Inventory | None
    pulse: Pulse | None
    notes: tuple[HealthFinding, ...]  # findings that open no incident


@record
class GpuSummary:
    id: str  # the UUID, or NODE@PCI-ADDRESS
    node: str
    index: int
    pci_address: str
    vendor: Vendor
    model: str | None
    origin: Origin | None
    state: str  # an activity, or "silent"; of a partitioned GPU, its most worrying partition's
    health: Health
    stalled_s: float
    gauges: Gauges | None
    last_pulse_at: float | None


@record
class GpuDetail(GpuSummary):
    facts: Gpu | None
    consent: Consent | None
    readings: tuple[GpuReading, ...]  # the card, then its partitions
    processes: tuple[Process, ...]
    link_states: tuple[LinkState, ...]  # one for each of `facts.links`
    queue_states: tuple[QueueStatus, ...]

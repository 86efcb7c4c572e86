"""The states of a GPU's links and queues. Neither is called well once its GPU is lost or silent."""

from collections.abc import Mapping, Sequence
from typing import Literal

from wavewatch.diagnosis.queue_progress import judge_progress, with_primaries
from wavewatch.model.common import record
from wavewatch.model.gpu_health import GpuHealth
from wavewatch.model.pulse import GpuReading, Pulse
from wavewatch.model.queues import Queue
from wavewatch.model.topology import Gpu, Link

LinkState = Literal["up", "degraded", "down", "unknown"]
QueueState = Literal["faulted", "stuck", "stalled", "working", "paused", "closing", "idle", "unknown"]
_UNREAD = ("silent", "unresponsive")


@record
class QueueStatus:
    id: int
    device: str | None
    partition: str | None
    state: QueueState


def link_states(gpu: Gpu, states: Mapping[str, str], pulse: Pulse | None) -> tuple[LinkState, ...]:
    """`states` has the node's GPUs by address. A link's `active` is from the inventory, which can be old."""
    own = (each.health for each in pulse.gpus if each.pci_address == gpu.pci_address) if pulse else ()
    health, state = next(filter(None, own), None), states.get(gpu.pci_address)
    return tuple(_link_state(link, (state, states.get(link.peer or "")), health) for link in gpu.links)


def _link_state(link: Link, ends: tuple[str | None, str | None], health: GpuHealth | None) -> LinkState:
    if "lost" in ends:
        return "down"
    if any(end in _UNREAD for end in ends) or link.active is None:
        return "unknown"
    width = None if health is None else health.pcie if link.kind == "pcie" else health.links
    if not link.active or (width and width.best and not width.now):
        return "down"
    # Of links to several peers, the count does not say which has failed.
    is_only = link.kind == "pcie" or link.peer == "switch"
    return "degraded" if width and is_only and width.now < width.best else "up"


def queue_statuses(readings: Sequence[GpuReading], gpu_state: str) -> tuple[QueueStatus, ...]:
    return tuple(
        QueueStatus(
            id=queue.id,
            device=queue.device,
            partition=reading.partition,
            state="unknown" if gpu_state in _UNREAD else _queue_state(queue, primary, reading),
        )
        for reading in readings
        for queue, primary in with_primaries(reading.queues, reading.queue_groups)
    )


def _queue_state(queue: Queue, primary: Queue | None, reading: GpuReading) -> QueueState:
    """A pulse is one look. Where the agent says that nothing has moved, it stands for two."""
    own = next((use.activity for use in reading.uses if use.pid == queue.pid), None) or reading.activity
    progress = judge_progress(queue if own == "stalled" else None, queue, primary, None).progress
    match progress:
        case "faulted" | "paused" | "closing" | "idle":
            return progress
        case "never-started" | "overdue":
            return "stuck"
    if own == "stalled":
        return "stalled" if queue.pending or progress == "unread" else "unknown"
    return "working" if own in ("working", "kernels-end") and queue.pending else "unknown"

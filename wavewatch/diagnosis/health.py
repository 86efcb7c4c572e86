"""A node's health from one pulse, by the detectors that the server runs."""

from collections.abc import Iterable, Sequence

from wavewatch.diagnosis.detection import check_node
from wavewatch.diagnosis.timings import Timings
from wavewatch.diagnosis.views import NodeGpu, NodeView
from wavewatch.diagnosis.wording import count
from wavewatch.model.causes import Cause
from wavewatch.model.common import SEVERITIES, Severity
from wavewatch.model.events import Event
from wavewatch.model.health import GpuVerdict, Health, HealthFinding, NodeHealth, worst_health
from wavewatch.model.pulse import Gauges, GpuReading, Pulse
from wavewatch.model.topology import Inventory


def find_faults(
    name: str, inventory: Inventory, pulse: Pulse, events: Sequence[Event] = ()
) -> tuple[HealthFinding, ...]:
    """The worst comes first."""
    view = NodeView(
        name=name,
        pulse=pulse,
        timings=Timings(),
        timings_of=lambda _: Timings(),
        inventory=lambda: inventory,
        gpus={
            gpu.pci_address: NodeGpu(identity=gpu.identity(name), index=gpu.index, model=gpu.model)
            for gpu in inventory.gpus
        },
        events=tuple(each for each in events if each.severity != "info"),
    )
    return tuple(
        HealthFinding(
            check=each.check,
            severity=each.severity,
            summary=f"{each.summary} {each.remedy}" if each.remedy else each.summary,
            cause=each.cause,
            device=each.device,
            evidence=each.evidence,
            verdict=each.verdict,
        )
        for each in sorted(check_node(view), key=lambda each: (SEVERITIES.index(each.severity), -each.level))
    )


def judge_node(name: str, inventory: Inventory, pulse: Pulse, events: Sequence[Event] = ()) -> NodeHealth:
    findings = find_faults(name, inventory, pulse, events)
    faults = [each for each in findings if is_the_nodes(each.cause)]
    cards = {each.pci_address: each for each in pulse.gpus if each.partition is None}
    gpus = tuple(
        GpuVerdict(
            index=gpu.index,
            pci_address=gpu.pci_address,
            model=gpu.model,
            health=health_of(
                (
                    each.severity
                    for each in faults
                    if gpu.pci_address in addresses_of(each.device, each.cause)
                ),
                was_read(cards.get(gpu.pci_address)),
            ),
        )
        for gpu in inventory.gpus
    )
    unread = sum(each.health == "unknown" for each in gpus)
    health = health_of((each.severity for each in faults), bool(gpus) and not unread)
    if health in ("warning", "critical"):
        summary = faults[0].summary
    elif health == "ok":
        summary = f"No fault was found in {count(len(gpus), 'GPU')}."
    else:
        summary = f"{count(unread, 'GPU')} could not be read." if gpus else "No GPU was found."
    return NodeHealth(health=health, summary=summary, origin=inventory.origin, findings=findings, gpus=gpus)


def health_of(severities: Iterable[Severity], is_read: bool) -> Health:
    """Nothing is well without a reading that shows it."""
    return worst_health([*(each for each in severities if each != "info"), "ok" if is_read else "unknown"])


def was_read(reading: GpuReading | None) -> bool:
    if reading is None or reading.activity in ("lost", "unresponsive"):
        return False
    return reading.health is not None or reading.gauges != Gauges()


def is_the_nodes(cause: Cause) -> bool:
    """A job's own bug says nothing of the hardware, and neither does a node's silence."""
    return cause.domain in ("node", "network", "storage") and cause.kind not in ("node-down", "node-name")


def addresses_of(device: str | None, cause: Cause) -> set[str]:
    """One finding can be of several GPUs."""
    return {each for each in (device, *(suspect.pci_address for suspect in cause.suspects)) if each}

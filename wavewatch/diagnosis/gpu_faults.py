"""What the checks of a GPU's hardware have in common."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wavewatch.diagnosis.detection import Finding, Level
from wavewatch.diagnosis.node_facts import device_cause, device_name, gpu_failure, ranks_on
from wavewatch.diagnosis.views import NodeView
from wavewatch.model.causes import Action
from wavewatch.model.gpu_health import GpuHealth, Width
from wavewatch.model.pulse import Pulse

RESET = "It needs a reset, once its jobs are drained."
REPLACE = "It needs to be replaced."
_LEVELS = {"repair-node": Level.NEEDS_REPAIR, "reboot-node": Level.NEEDS_REBOOT}


class Fault(NamedTuple):
    what: str  # follows the GPU's name, and can follow "5 GPUs have"
    remedy: str
    action: Action
    alert_after_s: float | None = 0  # None: a warning
    cause: str = "gpu-hardware"


def healths(view: NodeView) -> dict[str, GpuHealth]:
    return {each.pci_address: each.health for each in view.readings if each.health}


def shows(faults: Mapping[str, Fault]) -> Callable[[Pulse], bool]:
    """A trigger."""

    def trigger(pulse: Pulse) -> bool:
        for each in pulse.gpus:
            if each.health and each.health.faults and not faults.keys().isdisjoint(each.health.faults):
                return True
        return False

    return trigger


def flagged(
    view: NodeView, faults: Mapping[str, Fault], counted: Mapping[str, str] = {}
) -> Iterator[Finding]:
    """For each GPU, the first of the faults that it shows. `counted` has the words for counts to quote."""
    for address, health in healths(view).items():
        if name := next((each for each in faults if each in health.faults), None):
            yield finding(view, address, name, faults[name], count_lines(health, counted))


def count_lines(health: GpuHealth, counted: Mapping[str, str]) -> list[str]:
    counts = ((words, health.counts[name]) for name, words in counted.items() if name in health.counts)
    return [
        f"{words}: {count.total:,}" + (f", up by {count.per_minute:g} a minute" if count.per_minute else "")
        for words, count in counts
    ]


def finding(
    view: NodeView, address: str, verdict: str, fault: Fault, evidence: Sequence[str] = ()
) -> Finding:
    cause, words = device_cause(view, address, fault.cause, fault.action), f"has {fault.what}."
    if fault.alert_after_s is not None:
        # One that alerts later must not hide one that alerts at once.
        level = _LEVELS.get(fault.action, Level.STALLED if fault.alert_after_s else Level.FAULTED)
        after_s = fault.alert_after_s
        return gpu_failure(
            view,
            address,
            verdict,
            level,
            words,
            cause=cause,
            alert_after_s=after_s,
            group=fault.what,
            evidence=evidence,
            remedy=fault.remedy,
        )
    return Finding(
        kind="gpu",
        device=address,
        verdict=verdict,
        level=Level.WARNING,
        summary=f"{device_name(view, address)} {words}",
        remedy=fault.remedy,
        cause=cause,
        evidence=tuple(evidence),
        gpu_count=1,
        explains=(f"{view.name}/{verdict}",),
        follows=(f"{view.name}/{verdict}",),
        affected=tuple(ranks_on(view, address)),
    )


def usual_width(view: NodeView, address: str, widths: Mapping[str, Width]) -> int | None:
    """What more than half of the node's GPUs of this model have, if there are three or more."""
    models = {at: gpu.model for at, gpu in view.gpus.items()}
    alike = [width.now for at, width in widths.items() if models.get(at) == models.get(address)]
    usual, number = Counter(alike).most_common(1)[0]
    return usual if len(alike) >= 3 and 2 * number > len(alike) else None


def any_is_narrow(widths: Sequence[Width]) -> bool:
    """For a trigger: one is narrower than it was, or than two others."""
    if len(set(widths)) < 2:
        return bool(widths) and widths[0].now < widths[0].best
    present = sorted(each.now for each in widths)
    return (len(present) > 2 and present[0] < present[-2]) or any(each.now < each.best for each in widths)

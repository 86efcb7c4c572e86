"""What the detectors of a node have in common: its devices' names, and the jobs that a fault hits."""

from collections.abc import Sequence

from wavewatch.diagnosis.detection import Finding, Level
from wavewatch.diagnosis.views import NodeRank, NodeView
from wavewatch.diagnosis.wording import listing
from wavewatch.model.causes import Action, Cause, CauseSuspect, cause_of
from wavewatch.model.events import Event


def device_name(view: NodeView, address: str | None) -> str:
    if address in view.gpus and address:
        return f"GPU {view.gpus[address].index} of {view.name}"
    return f"The device at {address} of {view.name}" if address else f"The driver of {view.name}"


def events_by_device(view: NodeView, severity: str) -> dict[str | None, list[Event]]:
    found: dict[str | None, list[Event]] = {}
    for event in view.events:
        if event.severity == severity:
            found.setdefault(event.pci_address, []).append(event)
    return found


def ranks_on(view: NodeView, address: str | None) -> list[NodeRank]:
    """With no address, on any GPU of the node."""
    return [each for each in view.ranks if each.running and address in (None, *each.pci_addresses)]


def ranks_named(view: NodeView, events: Sequence[Event]) -> list[NodeRank]:
    """Those whose pid the driver gives, or else whose job."""
    pids, jobs = {each.pid for each in events}, {each.job for each in events} - {None}
    named = [each for each in view.ranks if each.process.pid in pids]
    return named or [each for each in view.ranks if each.process.job in jobs]


def jobs_sentence(ranks: Sequence[NodeRank]) -> str:
    """To add to a summary."""
    jobs = {each.job_id: each for each in ranks}.values()
    names = [each.job_name + (f" of {each.process.user}" if each.process.user else "") for each in jobs]
    return f" It ran job{'s' * (len(names) > 1)} {listing(names)}." if names else ""


def device_cause(view: NodeView, address: str | None, kind: str, action: Action) -> Cause:
    return cause_of(kind, action, CauseSuspect(node=view.name, pci_address=address))


def gpu_failure(
    view: NodeView,
    address: str | None,
    verdict: str,
    level: Level,
    what: str,
    *,
    cause: Cause,
    alert_after_s: float,
    group: str,
    evidence: Sequence[str | None] = (),
    ranks: Sequence[NodeRank] = (),
    remedy: str | None = None,
) -> Finding:
    """The GPU is of no use to a job. `what` follows its name."""
    ranks = ranks or ranks_on(view, address)
    return Finding(
        kind="gpu",
        device=address,
        verdict=verdict,
        level=level,
        summary=f"{device_name(view, address)} {what}{jobs_sentence(ranks)}",
        remedy=remedy,
        cause=cause,
        evidence=tuple(filter(None, evidence)),
        alert_after_s=alert_after_s,
        gpu_count=1,
        explains=(f"{view.name}/{address}", f"{view.name}/gpu"),
        follows=(f"{view.name}/gpu",),
        group=group,
        affected=tuple(ranks),
    )

"""Judges one GPU, from its reading and from what its driver has reported lately."""

from collections.abc import Sequence
from typing import NamedTuple

from wavewatch.diagnosis.timings import Timings
from wavewatch.diagnosis.wording import capitalised, duration
from wavewatch.model.events import Event
from wavewatch.model.pulse import GpuReading

EVENT_LIFE_S = {"critical": 3600, "warning": 900}  # a driver never says that a fault is over


class DeviceJudgement(NamedTuple):
    verdict: str
    summary: str
    evidence: tuple[str, ...]
    page: bool


def is_severe(verdict: str) -> bool:
    """The GPU is of no use to a job."""
    return verdict in ("lost", "faulted", "unresponsive")


def judge_device(
    name: str, reading: GpuReading | None, events: Sequence[Event], open_s: float, timings: Timings
) -> DeviceJudgement:
    """Needs an ailing reading or an event. The first critical event is the cause; the rest follow from it."""
    name = capitalised(name)
    evidence = tuple(dict.fromkeys(_describe(event) + _follow_ups(event) for event in events))[:10]
    evidence += (reading.evidence,) if reading and reading.evidence else ()
    critical = next((event for event in events if event.severity == "critical"), None)
    if reading and reading.activity == "lost":
        return DeviceJudgement("lost", f"{name} is lost.", evidence, True)
    if critical:
        return DeviceJudgement("faulted", f"{name} has faulted. {_describe(critical)}", evidence, True)
    if reading and reading.activity == "unresponsive":
        summary = f"{name} does not answer: its driver is unresponsive."
        return DeviceJudgement("unresponsive", summary, evidence, open_s >= timings.page_after_s)
    if reading:
        summary = (
            f"{name} has stood still for {duration(reading.stalled_s)}, for a process that cannot be seen."
        )
        return DeviceJudgement("suspected", summary, evidence, reading.stalled_s >= timings.page_after_s)
    return DeviceJudgement(
        "driver-warning", f"{name} has a warning. {_describe(events[-1])}", evidence, False
    )


def _describe(event: Event) -> str:
    code = "" if event.code is None else f"{capitalised(event.kind)} {event.code}: "
    return f"{code}{event.meaning.rstrip('.')}." + (f" {event.action}" if event.action else "")


def _follow_ups(event: Event) -> str:
    parts = [
        f"{each.count:,} of {each.kind if each.code is None else f'{capitalised(each.kind)} {each.code}'}"
        for each in event.follow_ups[:5]
    ]
    return f" It was followed by {', '.join(parts)}." if parts else ""

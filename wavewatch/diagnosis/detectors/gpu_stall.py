"""A stalled GPU for which the driver names no process, so that no job has the incident."""

from collections.abc import Iterator

from wavewatch.diagnosis.detection import About, Finding, Level, NodeDetector
from wavewatch.diagnosis.node_facts import (
    device_cause,
    device_name,
)
from wavewatch.diagnosis.views import NodeView
from wavewatch.diagnosis.wording import duration
from wavewatch.model.pulse import GpuReading, Pulse


def _has_no_owner(reading: GpuReading) -> bool:
    return all(use.activity != "stalled" and not use.stalled_s for use in reading.uses)


def _trigger(pulse: Pulse) -> bool:
    return any(_has_no_owner(reading) for reading in pulse.gpus if reading.stalled_s)


def check(view: NodeView) -> Iterator[Finding]:
    for reading in filter(_has_no_owner, view.readings):
        address, stalled_s = reading.pci_address, reading.stalled_s
        if stalled_s >= view.timings.suspect_after_s:
            yield Finding(
                kind="gpu",
                device=address,
                verdict="suspected",
                level=Level.STALLED,
                summary=f"{device_name(view, address)} has been stalled for {duration(stalled_s)}, "
                "for a process that cannot be seen.",
                cause=device_cause(view, address, "unknown", "investigate"),
                evidence=(reading.evidence,) if reading.evidence else (),
                lasted_s=stalled_s,
                alert_after_s=view.timings.page_after_s,
                gpu_count=1,
                group="had a stalled GPU for {duration}",
            )


DETECTOR = NodeDetector(
    check,
    About(
        "a GPU's counters",
        "busy for 30 s with nothing moving, and no job is known on it",
        "investigate",
        "made-up input",
    ),
    trigger=_trigger,
)

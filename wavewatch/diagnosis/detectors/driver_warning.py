"""A warning in the kernel's log, such as a program's bad address. It never alerts."""

from collections.abc import Iterator

from wavewatch.diagnosis.detection import About, Finding, Level, NodeDetector
from wavewatch.diagnosis.driver_events import cause_of_event, evidence_of, with_remedy
from wavewatch.diagnosis.host_facts import has_own_check
from wavewatch.diagnosis.node_facts import (
    device_name,
    events_by_device,
    ranks_named,
)
from wavewatch.diagnosis.views import NodeView
from wavewatch.model.causes import CauseSuspect

_OF_ANY_PROCESS = ("oom-kill", "library-crash")  # only an event, unless it is one of a GPU job


def check(view: NodeView) -> Iterator[Finding]:
    for address, reported in events_by_device(view, "warning").items():
        events = [each for each in reported if each.kind not in _OF_ANY_PROCESS or ranks_named(view, [each])]
        events = [each for each in events if not has_own_check(view, each)]
        if not events:
            continue
        last, rank = events[-1], next(iter(ranks_named(view, events)), None)
        number = rank.process.rank if rank and rank.process.pid == last.pid else None
        suspect = CauseSuspect(rank=number, pid=last.pid, node=view.name, pci_address=address)
        subject = device_name(view, address) if last.vendor or address else f"Node {view.name}"
        named = (f"the driver names a process of job {rank.job_name}",) if rank else ()
        cause = cause_of_event(last, suspect)
        sentence, remedy = with_remedy(last, cause)
        yield Finding(
            kind="gpu",
            device=address,
            verdict="driver-warning",
            level=Level.WARNING,
            summary=f"{subject} has a warning. {sentence}",
            remedy=remedy,
            cause=cause,
            evidence=evidence_of(events) + named,
            follows=tuple({f"{view.name}/pid {each.pid}": None for each in events if each.pid}),
            affected=tuple(ranks_named(view, events)),
            rules_of=rank,
        )


DETECTOR = NodeDetector(
    check,
    About(
        "the kernel log",
        "a [warning](#the-kernel-log), for 15 minutes",
        "the event's own; never a drain",
        "real files",
    ),
)

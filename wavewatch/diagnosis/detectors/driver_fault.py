"""A critical event in the driver's log. The first is the cause, and the rest follow from it."""

from collections.abc import Iterator

from wavewatch.diagnosis.detection import About, Finding, Level, NodeDetector
from wavewatch.diagnosis.driver_events import cause_of_event, event_name, evidence_of, with_remedy
from wavewatch.diagnosis.node_facts import (
    events_by_device,
    gpu_failure,
    ranks_named,
)
from wavewatch.diagnosis.views import NodeView
from wavewatch.model.causes import CauseSuspect


def check(view: NodeView) -> Iterator[Finding]:
    for address, events in events_by_device(view, "critical").items():
        cause = cause_of_event(events[0], CauseSuspect(node=view.name))
        sentence, remedy = with_remedy(events[0], cause)
        yield gpu_failure(
            view,
            address,
            "faulted",
            Level.FAULTED,
            f"has faulted. {sentence}",
            cause=cause,
            remedy=remedy,
            alert_after_s=0,
            group=f"reported {event_name(events[0])}",
            evidence=evidence_of(events),
            ranks=ranks_named(view, events),
        )


DETECTOR = NodeDetector(
    check,
    About(
        "the kernel log",
        "a [critical event](#the-kernel-log), for an hour or until the node restarts",
        "the event's own",
        "real files",
    ),
)

"""What a driver's events say, in words and as a cause."""

import re
from collections.abc import Sequence

from wavewatch.diagnosis.wording import capitalised
from wavewatch.model.causes import DOMAINS, Action, Cause, CauseSuspect, cause_of
from wavewatch.model.events import Event

# An event gives its action in words, of which the first sentence is what to do now.
_ACTIONS: tuple[tuple[str, Action], ...] = (
    (r"contact the vendor|cooling|power cables", "repair-node"),
    (r"reset", "reset-gpu"),
    (r"reboot|drain the node.*restart it", "reboot-node"),
    (r"bug in the job|job's own log", "fix-job"),
    (r"restart th(e|at) (GPU's )?job", "restart-job"),
    (r"", "investigate"),
)

# By the kind of an event from beyond the GPU drivers, or of its follow-up.
_OF_THE_HOST: dict[str, tuple[str, Action]] = {
    **dict.fromkeys(
        ("nfs-timeout", "lustre-timeout", "lustre-evicted", "in-file-system"), ("storage", "investigate")
    ),
    "in-gpu-driver": ("driver", "investigate"),
    "link-down": ("network", "investigate"),
    "oom-kill": ("host-memory", "fix-job"),
    "library-crash": ("exception", "investigate"),
}


def event_name(event: Event) -> str:
    return event.kind if event.code is None else capitalised(event.name)


def describe(event: Event) -> str:
    code = "" if event.code is None else f"{event_name(event)}: "
    return f"{code}{event.meaning.rstrip('.')}."


def with_remedy(event: Event, cause: Cause) -> tuple[str, str | None]:
    """A sentence and a remedy. The event's action joins the sentence only if the advice would not say it."""
    if cause.action == "investigate" and event.action and not event.action.startswith("None"):
        return f"{describe(event)} {event.action}", None
    return describe(event), event.action


def event_sentence(event: Event) -> str:
    if event.vendor is None and event.code is None:  # its meaning says it all
        return f"{event.meaning.rstrip('.')}."
    where = f" on {event.pci_address}" if event.pci_address else ""
    return f"{capitalised(event.name)}{where}: {event.meaning.rstrip('.')}."


def evidence_of(events: Sequence[Event]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(describe(event) + _follow_ups(event) for event in events))[:10]


def cause_of_event(event: Event, suspect: CauseSuspect) -> Cause:
    """A warning takes no node out of service, and a GPU's fault is blamed on no rank."""
    for kind in (event.kind, *(each.kind for each in event.follow_ups)):
        if kind in _OF_THE_HOST:
            of_a_job = DOMAINS[_OF_THE_HOST[kind][0]] == "job"
            who = suspect if of_a_job else CauseSuspect(node=suspect.node, pci_address=event.pci_address)
            return cause_of(*_OF_THE_HOST[kind], *([who] if who != CauseSuspect() else []))
    if event.kind == "pcie-error" and event.pci_address is None:
        return cause_of("unknown", "investigate")
    first_sentence = (event.action or "").partition(". ")[0]
    action = next(action for words, action in _ACTIONS if re.search(words, first_sentence, re.IGNORECASE))
    if event.severity != "critical":
        if action == "fix-job" or (event.pid is not None and action in ("restart-job", "investigate")):
            return cause_of("kernel-fault", action, suspect)
        action = "restart-job" if action == "restart-job" else "investigate"
    device = CauseSuspect(node=suspect.node, pci_address=event.pci_address)
    named = (device,) if device != CauseSuspect() else ()
    return cause_of("gpu-hardware" if event.pci_address else "driver", action, *named)


def _follow_ups(event: Event) -> str:
    parts = [
        f"{each.count:,} of {each.kind if each.code is None else f'{capitalised(each.kind)} {each.code}'}"
        for each in event.follow_ups[:5]
    ]
    return f" It was followed by {', '.join(parts)}." if parts else ""

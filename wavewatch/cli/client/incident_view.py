"""One incident: its cause and what to do first, and then the evidence."""

from rich.console import Group
from rich.tree import Tree

from wavewatch.cli.client.layout import Blocks, Part, coloured, facts, heading, text
from wavewatch.cli.client.records import Cause, Incident, Stack, Suspect
from wavewatch.cli.client.text import age, clock
from wavewatch.diagnosis.labels import (
    action_label,
    cause_label,
    incident_cause,
    resolution_label,
    state_label,
)
from wavewatch.diagnosis.wording import entry_kind, listing, short_name

Rows = list[tuple[str, Part]]
_MOST_SUSPECTS = 8
_MOST_CAPTURE_ENTRIES = 4


def cause_facts(cause: Cause) -> Rows:
    """Of a capture or an ended job, which have no steps."""
    return [
        ("Cause", (cause_label(cause), "bold")),
        *_place_facts(cause),
        ("What to do", action_label(cause.action)),
    ]


def _place_facts(cause: Cause | None, known: Suspect | None = None, title: str = "Suspect") -> Rows:
    """`known` is the incident's own suspect, which has the GPU's index."""
    if cause is None:
        return [(title, _suspect(known, known) if known else None)]
    names = [_suspect(each, known) for each in cause.suspects]
    shown, more = "; ".join(names[:_MOST_SUSPECTS]), len(names[_MOST_SUSPECTS:])
    source = f"{cause.file}:{cause.line}" if cause.file and cause.line else cause.file
    function = cause.function and f"in {short_name(cause.function)}"
    return [
        (title, f"{shown}; and {more} more" if more else shown or "none can be named"),
        ("Line", text((source or "", "cyan"), function)),
    ]


def _suspect(who: Suspect, known: Suspect | None) -> str:
    index = known.gpu_index if known and (known.node, known.pid) == (who.node, who.pid) else None
    gpu = f"GPU {index}" if index is not None else who.pci_address and f"GPU {who.pci_address}"
    name = " on ".join(filter(None, (None if who.rank is None else f"rank {who.rank}", who.node)))
    return ", ".join(filter(None, (name, gpu, f"pid {who.pid}" if who.pid else None)))


def step_facts(incident: Incident) -> Rows:
    return [("" if n else "What to do", step) for n, step in enumerate(incident.next_steps)]


def verdict_facts(incident: Incident, cause: Incident | None = None) -> Rows:
    """`cause` is the incident that it is folded into."""
    quote = f": {cause.summary}" if cause else ""
    folded = listing([str(each) for each in incident.folded], 20) if incident.folded else None
    return [
        ("Cause", (incident_cause(incident.cause, incident.kind, incident.verdict), "bold")),
        *_place_facts(incident.cause, incident.suspect, "Suspect" if incident.kind == "job" else "Where"),
        *step_facts(incident),
        ("Summary", incident.summary),
        ("Incident", _standing(incident)),
        ("Outcome", incident.resolution and resolution_label(incident.resolution)),
        ("Caused by", f"incident {incident.folded_into}{quote}" if incident.folded_into else None),
        ("Includes", folded and f"{'incidents' if incident.folded[1:] else 'incident'} {folded}"),
    ]


def _standing(incident: Incident) -> Part:
    is_open = incident.state == "open"
    alert = f"alerted at {clock(incident.paged_at)}" if incident.paged_at else "no alert"
    if is_open and incident.held and not incident.paged_at and not incident.folded_into:
        alert += f" ({incident.held})"
    lost = incident.gpu_hours_lost if incident.gpu_hours_counted is None else incident.gpu_hours_counted
    ended = "ignored" if incident.resolution == "meant-to-wait" else "resolved"
    return text(
        str(incident.id),
        coloured(incident.severity) if is_open else coloured("resolved", ended),
        f"{state_label(incident.verdict)} for {age(incident.since, incident.resolved_at)}",
        f"{lost:,.1f} GPU-hours lost" if lost >= 0.05 else None,
        alert,
        incident.acknowledged_by and f"acknowledged by {incident.acknowledged_by}",
        gap=", ",
    )


def evidence_blocks(incident: Incident) -> Blocks:
    blocks: Blocks = []
    if incident.evidence:
        blocks += [*heading("Evidence"), facts(("-", each) for each in incident.evidence)]
    if incident.stacks:
        blocks += [*heading("Stacks, outermost call first"), *map(stack_tree, incident.stacks)]
    return blocks


def stack_tree(stack: Stack, parent: Tree | None = None) -> Tree:
    mark = ("(suspect)", "bold red") if stack.has_suspect and stack.rank_count == 1 else None
    frames = (
        text((frame, "cyan" if own else "dim")) for frame, own in zip(stack.frames, stack.own, strict=False)
    )
    label = Group(text((stack.ranks, "bold"), mark), *frames)
    tree = Tree(label) if parent is None else parent.add(label)
    for branch in stack.branches:
        stack_tree(branch, tree)
    return tree


def timeline_blocks(incident: Incident, whole: bool = False) -> Blocks:
    """A large job's captures would bury its alerts and actions, so they are left out unless they are few."""
    entries = [each for each in incident.timeline if each.kind != "capture"]
    if whole or len(incident.timeline) - len(entries) <= _MOST_CAPTURE_ENTRIES:
        entries = list(incident.timeline)
    rows: Rows = [
        (clock(each.at), text((f"{entry_kind(each.kind)}:", "bold"), each.text)) for each in entries
    ]
    if hidden := len(incident.timeline) - len(entries):
        rows.append(("", (f"and {hidden} lines about captures: wavewatch incident {incident.id}", "dim")))
    return [*heading(f"Timeline of incident {incident.id}"), facts(rows)] if rows else []

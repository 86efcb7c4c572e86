"""Gathers what an incident's page and its report show."""

from contextlib import suppress

import msgspec
from sqlalchemy import select

from wavewatch.app.captures.service import CaptureDetail, get_capture
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import Window
from wavewatch.app.core.rendering import environment
from wavewatch.app.core.roles import Caller
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.rank_groups import find_suspect, group_ranks
from wavewatch.app.incidents.advice import steps_for
from wavewatch.app.incidents.filters import IncidentFilter
from wavewatch.app.incidents.schemas import IncidentDetail, LogEntry
from wavewatch.app.incidents.service import list_incidents
from wavewatch.app.jobs.service import JobDetail
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.nodes.scoped import ScopedEvents
from wavewatch.app.nodes.service import get_node
from wavewatch.app.nodes.tables import events, nodes
from wavewatch.model.common import record
from wavewatch.model.events import Event
from wavewatch.model.jobs import Rank

_IN_THE_WAVES = ("unknown", "rank-absent", "kernel-hang", "kernel-fault")  # causes that a capture can explain
_CAUSES_WITHIN_S = 600
_MOST_EVENTS, _MOST_ENTRIES = 30, 60


@record
class Story:
    evidence: list[str]  # the suspect's comes first
    next_steps: list[str]
    timeline: list[LogEntry]  # the driver's events have the kind "driver"
    suspect: Rank | None
    to_capture: Rank | None  # the rank whose capture would say most
    capture: CaptureDetail | None


def incident_view(context: Context, caller: Caller, incident: IncidentDetail) -> Story:
    capture, scope = None, caller.scope
    with suppress(NotFound):  # an incident can outlive its captures
        capture = get_capture(context, scope, incident.capture_id) if incident.capture_id else None
    suspect, reported = (
        find_suspect(incident.ranks, incident.suspect),
        _driver_events(context, scope, incident),
    )
    own = incident.timeline
    entries = [*own[:1], *own[1:][-_MOST_ENTRIES:], *(_entry(*each) for each in reported)]
    return Story(
        evidence=_evidence(incident, suspect, capture),
        next_steps=steps_for(caller, incident),
        timeline=sorted(entries, key=lambda entry: entry.at),
        suspect=suspect,
        to_capture=None if capture else _to_capture(incident, suspect),
        capture=capture,
    )


def _evidence(incident: IncidentDetail, suspect: Rank | None, capture: CaptureDetail | None) -> list[str]:
    """The suspect's capture stands beside its other line, and another rank's at the end."""
    lines = list(incident.evidence)
    if not (capture and capture.diagnosis and capture.diagnosis.dispatches and capture.process):
        return lines
    dispatch = min(capture.diagnosis.dispatches, key=lambda each: each.verdict != capture.verdict)
    rank, at = Rank(node=capture.node or "", process=capture.process, state="unknown"), len(lines)
    if suspect and (suspect.node, suspect.process.pid) == (rank.node, rank.process.pid):
        rank, at = suspect, next((n for n, line in enumerate(lines, 1) if line.startswith(suspect.label)), 0)
    lines.insert(at, f"{rank.label}, in its capture: {'; '.join(dispatch.evidence)}")
    return lines


def _to_capture(incident: IncidentDetail, suspect: Rank | None) -> Rank | None:
    """A capture pauses a rank, so none is offered of one that only waits for a known suspect."""
    cause = incident.cause
    if incident.verdict == "slow" or (cause and (cause.kind not in _IN_THE_WAVES or cause.action == "none")):
        return None
    if suspect:  # of an idle one, a capture gives only the stack
        return (
            suspect
            if suspect.state == "stalled" or (suspect.state == "idle" and not incident.stacks)
            else None
        )
    return next((rank for rank in incident.ranks if rank.state == "stalled"), None)


def suspect_of(context: Context, scope: Scope, job: JobDetail) -> Rank | None:
    own = list_incidents(
        context, scope, Window(), IncidentFilter(state=("open",), kind=("job",), job_id=job.id)
    ).items
    worst = min(own, key=lambda each: each.verdict == "slow", default=None)
    return find_suspect(job.ranks, worst.suspect if worst else None)


def write_report(context: Context, caller: Caller, incident: IncidentDetail) -> str:
    """Markdown, for a bug tracker."""
    story, node, scope = incident_view(context, caller, incident), None, caller.scope
    with suppress(NotFound):
        node = get_node(context, scope, incident.node) if incident.node else None
    template = environment().get_template("incidents/report.txt")
    return template.render(
        incident=incident,
        story=story,
        groups=group_ranks(context, scope, incident.ranks, story.suspect),
        node=node,
        now=context.now(),
        url=f"{context.settings.public_url}/incidents/{incident.id}",
    )


def _driver_events(
    context: Context, scope: Scope, incident: IncidentDetail
) -> list[tuple[float, str, Event]]:
    """Those of its nodes, from shortly before it began."""
    c = events.c
    of_job = select(ranks.c.node_id).where(ranks.c.job_id == incident.job_id)
    its_nodes = of_job if incident.kind == "job" else select(nodes.c.id).where(nodes.c.name == incident.node)
    during = c.at.between(incident.since - _CAUSES_WITHIN_S, incident.resolved_at or context.now())
    query = select(c.at, c.node_id, nodes.c.name, c.event).join_from(events, nodes)
    query = query.where(c.node_id.in_(its_nodes.correlate(None)), during)
    with context.database.read() as db:
        rows = db.execute(query.order_by(c.severity != "critical", c.at).limit(_MOST_EVENTS)).all()
        scoped = ScopedEvents(db, scope)
        return [
            (at, node, event)
            for at, node_id, node, packed in rows
            if (event := scoped.shown(node_id, at, msgspec.json.decode(packed, type=Event)))
        ]


def _entry(at: float, node: str, event: Event) -> LogEntry:
    where = f"{node}, {event.pci_address}" if event.pci_address else node
    return LogEntry(at=at, kind="driver", text=f"{event.name} ({event.severity}) on {where}: {event.meaning}")

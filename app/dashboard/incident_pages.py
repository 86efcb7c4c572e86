"""The list of incidents, and one incident."""

from dataclasses import replace
from functools import partial

from fastapi import APIRouter, BackgroundTasks, Request, Response

from wavewatch.app.access.callers import Member
from wavewatch.app.captures.service import CaptureFilter, list_captures
from wavewatch.app.captures.waves.service import prepare
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Number, NumberFilter, Paged, SearchText, Window
from wavewatch.app.core.rendering import Nav, render
from wavewatch.app.dashboard.incident_rows import incident_rows
from wavewatch.app.dashboard.incident_view import incident_view
from wavewatch.app.dashboard.job_ranks import incident_ranks, now_or_later
from wavewatch.app.dashboard.list_filters import Blank, Hours, incidents_with, since
from wavewatch.app.delivery.preview import routing_of
from wavewatch.app.incidents import service
from wavewatch.app.incidents.filters import IncidentFilter, State
from wavewatch.app.incidents.leading import list_leading
from wavewatch.app.incidents.schemas import LogEntry
from wavewatch.model.causes import Domain

router = APIRouter()
NAV = (Nav("Incidents", "/incidents", 20, shown_to="both"),)


@router.get("/incidents")
def incidents_page(
    request: Request,
    context: Current,
    caller: Member,
    window: Paged,
    state: Blank[State] = None,
    q: SearchText = "",
    domain: Blank[Domain] = None,
    hours: Hours = None,
    job_id: NumberFilter = None,
) -> Response:
    wanted = IncidentFilter(
        state=(state,) if state else (),
        domain=(domain,) if domain else (),
        since=since(context, hours),
        job_id=job_id,
    )
    incidents = list_leading(context, caller.scope, window, wanted, incidents_with(caller.scope, q))
    return render(
        request, caller, "incidents/list.html", incidents=incidents, state=state, q=q, job_id=job_id
    )


@router.get("/incidents/{incident_id}")
def incident_page(
    request: Request, context: Current, caller: Member, incident_id: Number, later: BackgroundTasks
) -> Response:
    scope, incident = caller.scope, service.get_incident(context, caller.scope, incident_id, whole=False)
    # Deleting its evidence changes a resolved incident, and nothing of that may be shown again.
    key = ("incident", incident_id, scope, incident.resolved_at and incident.updated_at)
    size = incident.gpu_count * (incident.kind == "job")
    make = partial(incident_ranks, context, scope, incident_id, size)
    ranks = now_or_later(context, size, key, make, sign=(incident.suspect, incident.capture_id))
    if ranks:
        incident = replace(incident, ranks=ranks.value.leading, host=ranks.value.host)
    story = incident_view(context, caller, incident)
    if (
        "hx-request" not in request.headers
    ):  # pages that only keep themselves up to date would churn the cache
        later.add_task(prepare, context, caller.scope, story.capture)
    return render(
        request,
        caller,
        "incidents/incident.html",
        incident=incident,
        story=story,
        row=incident_rows([incident], caller)[0],
        routing=routing_of(context, incident_id) if caller.may("operator") else None,
        timeline=_fold_captures(story.timeline),
        ranks=ranks,
        captures=list_captures(
            context, caller.scope, Window(limit=40), CaptureFilter(incident_id=incident_id, uploaded=False)
        ).items,
        uploads=list_captures(
            context, caller.scope, Window(limit=40), CaptureFilter(incident_id=incident_id, uploaded=True)
        ).items,
    )


def _fold_captures(entries: list[LogEntry]) -> list[list[LogEntry]]:
    """Dozens of captures would bury the rest."""
    runs: list[list[LogEntry]] = []
    for entry in entries:
        if runs and entry.kind == runs[-1][0].kind == "capture":
            runs[-1].append(entry)
        else:
            runs.append([entry])
    return runs

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import PlainTextResponse

from wavewatch.app.access.callers import Member
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing, MaybePaged, Number, Paged, page_of
from wavewatch.app.dashboard import incident_view, reports, time_report
from wavewatch.app.dashboard.fleet.related import involving
from wavewatch.app.dashboard.rank_groups import RankGroup, group_ranks
from wavewatch.app.incidents import service
from wavewatch.app.incidents.filters import IncidentFilter
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.jobs.service import get_job

router = APIRouter()


@router.get("/incidents", tags=["incidents"])
def list_incidents(
    context: Current,
    caller: Member,
    window: Paged,
    wanted: Annotated[IncidentFilter, Depends()],
    involves: str | None = None,
) -> Listing[Incident]:
    """Newest first. `since` and `until` give those that lasted into that time.

    `node` gives a node's own incidents, and those of jobs whose suspect is on it. `involves` takes a node
    too, and adds the incidents of all jobs that ran on it, and the groups that any of these are in.

    `job` is a name. `job_id` gives a job's hangs and its GPUs' faults, and not its silent nodes.
    """
    return service.list_incidents(
        context, caller.scope, window, wanted, *([involving(involves)] if involves else [])
    )


@router.get("/incidents/{incident_id}/story", tags=["incidents"])
def get_story(context: Current, caller: Member, incident_id: Number) -> incident_view.Story:
    """All the evidence, what to do next, and the timeline with the driver's events."""
    return incident_view.incident_view(
        context, caller, service.get_incident(context, caller.scope, incident_id)
    )


@router.get("/incidents/{incident_id}/report", tags=["incidents"], response_class=PlainTextResponse)
def get_report(context: Current, caller: Member, incident_id: Number) -> Response:
    """A report for a bug tracker, in Markdown."""
    text = incident_view.write_report(
        context, caller, service.get_incident(context, caller.scope, incident_id)
    )
    headers = {"Content-Disposition": f'attachment; filename="wavewatch-incident-{incident_id}.md"'}
    return Response(text.encode(errors="replace"), headers=headers, media_type="text/markdown")


@router.get("/jobs/{job_id}/rank-groups", tags=["jobs"])
def list_rank_groups(
    context: Current, caller: Member, window: MaybePaged, job_id: Number
) -> Listing[RankGroup]:
    """The job's ranks by state, kernel and place."""
    job = get_job(context, caller.scope, job_id)
    return page_of(
        group_ranks(context, caller.scope, job.ranks, incident_view.suspect_of(context, caller.scope, job)),
        window,
    )


Weeks = Annotated[int, Query(ge=1, le=reports.MOST_WEEKS)]


class _Csv(Response):
    media_type = "text/csv"


@router.get("/reports/lost-gpu-hours", tags=["reports"])
def lost_gpu_hours(
    context: Current,
    caller: Member,
    window: MaybePaged,
    by: reports.Grouping = "week",
    weeks: Weeks = 12,
    user: str | None = None,
) -> Listing[reports.Loss]:
    """The sum of the incidents' `gpu_hours_counted`. A hang or a slow spell counts for the blamed node."""
    return page_of(reports.lost_gpu_hours(context, caller.scope, by, weeks, user), window)


@router.get("/reports/lost-gpu-hours.csv", tags=["reports"], response_class=_Csv)
def lost_gpu_hours_as_csv(
    context: Current,
    caller: Member,
    by: reports.Grouping = "week",
    weeks: Weeks = 12,
    user: str | None = None,
) -> _Csv:
    headers = {"Content-Disposition": f'attachment; filename="lost-gpu-hours-by-{by}.csv"'}
    return _Csv(
        reports.as_csv(by, reports.lost_gpu_hours(context, caller.scope, by, weeks, user)), headers=headers
    )


@router.get("/reports/gpu-hours", tags=["reports"])
def gpu_hours(
    context: Current,
    caller: Member,
    window: MaybePaged,
    by: time_report.TimeGrouping = "fleet",
    weeks: Weeks = 12,
    user: str | None = None,
) -> Listing[time_report.TimeRow]:
    """Where the time went: working, slow, paused by cause, hung and held idle. At most 1,000 rows."""
    return page_of(time_report.where_time_went(context, caller.scope, by, weeks, user), window)


@router.get("/reports/idle-jobs", tags=["reports"])
def idle_jobs(
    context: Current, caller: Member, window: MaybePaged, user: str | None = None
) -> Listing[time_report.IdleJob]:
    """The running jobs that have held their GPUs unused for 5 minutes or more. At most 1,000."""
    return page_of(time_report.idle_jobs(context, caller.scope, user=user), window)

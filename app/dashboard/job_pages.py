"""The list of jobs, a running job's ranks side by side, and how an ended job ended."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import bindparam, exists, func, select

from wavewatch.app.access.callers import Member
from wavewatch.app.captures.service import CaptureFilter, list_captures
from wavewatch.app.captures.tables import probe_requests
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Item, Listing, Number, Paged, Window
from wavewatch.app.core.rendering import Nav, render
from wavewatch.app.dashboard.job_ranks import RANKS_ON_A_PAGE, job_ranks, now_or_later
from wavewatch.app.incidents.filters import OPEN, IncidentFilter
from wavewatch.app.incidents.leading import list_leading
from wavewatch.app.incidents.service import list_incidents
from wavewatch.app.jobs import service
from wavewatch.app.jobs.status import JobStatus
from wavewatch.app.jobs.tables import ranks

router = APIRouter()
NAV = (Nav("Jobs", "/jobs", 30), Nav("My jobs", "/jobs", 1, shown_to="limited"))
_RANKS_OF_LAST_RUN = select(func.count()).where(
    ranks.c.job_id == bindparam("job"), ranks.c.ended_at >= bindparam("since")
)
_IS_ASKED = select(
    exists().where(probe_requests.c.job_id == bindparam("job"), probe_requests.c.sample.is_not(True))
)


@router.get("/jobs")
def jobs_page(
    request: Request,
    context: Current,
    caller: Member,
    window: Paged,
    user: str = "",
    running: bool | None = None,
    status: JobStatus | None = None,
) -> Response:
    wanted = service.JobFilter(user=user.strip() or None, running=running, status=(status,) if status else ())
    jobs = service.list_jobs(context, caller.scope, window, wanted)
    # It is where a limited caller lands, so it leads with what is wrong.
    incidents = list_leading(context, caller.scope, Window(limit=20), OPEN) if caller.scope.limited else None
    return render(request, caller, "jobs/list.html", jobs=jobs, incidents=incidents, wanted=wanted)


@router.get("/jobs/{job_id}")
def job_page(
    request: Request, context: Current, caller: Member, job_id: Number, window: Paged, gpu: str | None = None
) -> Response:
    scope = caller.scope
    with context.database.read() as db:
        job = service.find_job(db, scope, job_id)
        size = job.rank_count or db.scalar(_RANKS_OF_LAST_RUN, {"job": job_id, "since": job.started_at}) or 0
        is_asked = db.scalar(_IS_ASKED, {"job": job_id})
    incidents = list_incidents(context, scope, Window(limit=10), IncidentFilter(job_id=job_id)).items
    captures, uploads = (
        list_captures(context, scope, Window(limit=limit), CaptureFilter(job_id=job_id, uploaded=up)).items
        for limit, up in ((10, False), (40, True))
    )
    # Deleting its evidence changes a resolved incident, and nothing of that may be shown again.
    resolved = tuple(each.updated_at for each in incidents if each.resolved_at)
    key = ("job", job_id, scope, job.started_at, job.ended_at, resolved, tuple(each.id for each in uploads))
    sign = (is_asked, tuple((each.id, each.suspect) for each in incidents))
    made = now_or_later(context, size, key, partial(job_ranks, context, scope, job_id, size), sign)
    common: dict[str, Any] = {"incidents": incidents, "captures": captures, "uploads": uploads}
    first = int(window.cursor or 0)
    if made and (last := made.value.last):
        if "hx-request" in request.headers:  # it has just ended, and its charts need scripts
            return Response(status_code=204, headers={"HX-Redirect": f"/jobs/{job_id}"})
        common |= {"job": made.value.job, "probed": made.value.probed, "charted": last.charted(gpu)}
        shown = _page(last.ranks[first : first + RANKS_ON_A_PAGE], first, len(last.ranks))
        return render(request, caller, "jobs/ended.html", last=last, ranks=shown, **common)
    rows = made and _page(made.value.rows(first), first, made.value.rank_count)
    return render(request, caller, "jobs/job.html", job=job, made=made, rows=rows, **common)


def _page(shown: list[Item], first: int, count: int) -> Listing[Item]:
    end = first + RANKS_ON_A_PAGE
    return Listing(shown, str(end) if end < count else None)

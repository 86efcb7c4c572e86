"""The list of captures, and one capture."""

from typing import Any, Literal

from fastapi import APIRouter, BackgroundTasks, Request, Response

from wavewatch.app.access.callers import Member
from wavewatch.app.captures import service
from wavewatch.app.captures.waves.service import prepare
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Number, Paged, SearchText
from wavewatch.app.core.rendering import Nav, render
from wavewatch.app.dashboard.list_filters import Blank, Hours, captures_with, since
from wavewatch.app.ingest.uploads.targets import targets
from wavewatch.model.verdicts import WORST_FIRST, Verdict

router = APIRouter()
NAV = (Nav("Captures", "/captures", 40, shown_to="both"),)


@router.get("/captures")
def captures_page(
    request: Request,
    context: Current,
    caller: Member,
    window: Paged,
    q: SearchText = "",
    result: Blank[Literal[Verdict, "failed"]] = None,
    source: Blank[Literal["node", "upload"]] = None,
    hours: Hours = None,
) -> Response:
    wanted = service.CaptureFilter(
        state=("failed",) if result == "failed" else (),
        verdict=() if result is None or result == "failed" else (result,),
        uploaded=None if source is None else source == "upload",
        since=since(context, hours),
    )
    captures = service.list_captures(context, caller.scope, window, wanted, captures_with(caller.scope, q))
    return render(
        request, caller, "captures/list.html", captures=captures, q=q, results=[*WORST_FIRST, "failed"]
    )


@router.get("/captures/{capture_id}")
def capture_page(
    request: Request,
    context: Current,
    caller: Member,
    capture_id: Number,
    later: BackgroundTasks,
    repeated: bool = False,
) -> Response:
    capture = service.get_capture(context, caller.scope, capture_id)
    later.add_task(prepare, context, caller.scope, capture)
    values: dict[str, Any] = {"capture": capture, "repeated": repeated}
    if capture.node is None and capture.diagnosis and caller.has_role("operator"):
        values["targets"] = targets(context, caller.scope, job_names=capture.diagnosis.jobs)
    return render(request, caller, "captures/capture.html", **values)

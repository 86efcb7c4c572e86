"""Drift, the history of changes, the GPUs with the most faults, and a GPU's record."""

from fastapi import APIRouter, Request, Response

from wavewatch.app.access.callers import Member, Viewer
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Number, Paged
from wavewatch.app.core.rendering import Nav, render
from wavewatch.app.dashboard.fleet.drift import fleet_facts, list_profiles
from wavewatch.app.nodes.changes import list_changes
from wavewatch.app.nodes.record_routes import Days
from wavewatch.app.nodes.records.service import get_record, repeat_offenders

router = APIRouter()
NAV = (Nav("Changes", "/changes", 52), Nav("Repeat offenders", "/repeat-offenders", 53))


@router.get("/changes")
def changes_page(
    request: Request, context: Current, caller: Member, window: Paged, node: str = ""
) -> Response:
    changes = list_changes(context, window, node.strip() or None)
    return render(request, caller, "changes/list.html", changes=changes, node=node)


@router.get("/changes/drift")
def drift_page(request: Request, context: Current, caller: Member, window: Paged) -> Response:
    differing = list_profiles(context, window, "", differs=True)
    return render(request, caller, "changes/drift.html", fleet=fleet_facts(context), differing=differing)


@router.get("/repeat-offenders")
def offenders_page(
    request: Request, context: Current, caller: Viewer, window: Paged, days: Days = 90
) -> Response:
    offenders = repeat_offenders(context, window, days)
    return render(request, caller, "records/offenders.html", offenders=offenders, days=days)


@router.get("/gpu-records/{record_id}")
def record_page(request: Request, context: Current, caller: Viewer, record_id: Number) -> Response:
    return render(request, caller, "records/record.html", record=get_record(context, record_id))

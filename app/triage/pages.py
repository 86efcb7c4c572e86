"""The buttons on an incident's page."""

from fastapi import APIRouter, Response

from wavewatch.app.access.callers import Operator
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Number
from wavewatch.app.core.rendering import redirect
from wavewatch.app.triage import service

router = APIRouter()


@router.post("/incidents/{incident_id}/acknowledge")
def acknowledge(context: Current, caller: Operator, incident_id: Number) -> Response:
    service.acknowledge(context, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")


@router.post("/incidents/{incident_id}/unacknowledge")
def take_acknowledgement_back(context: Current, caller: Operator, incident_id: Number) -> Response:
    service.acknowledge(context, caller.name, incident_id, acknowledged=False)
    return redirect(f"/incidents/{incident_id}")


@router.post("/incidents/{incident_id}/escalate")
def escalate(context: Current, caller: Operator, incident_id: Number) -> Response:
    service.escalate(context, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")


@router.post("/incidents/{incident_id}/meant-to-wait")
def mean_to_wait(context: Current, caller: Operator, incident_id: Number) -> Response:
    service.mean_to_wait(context, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")

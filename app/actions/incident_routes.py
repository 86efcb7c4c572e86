from typing import Annotated

from fastapi import APIRouter, Query

from wavewatch.app.access.callers import Admin, Operator, Responder
from wavewatch.app.actions import evidence, ignoring, triage
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Number
from wavewatch.app.incidents.schemas import IncidentDetail
from wavewatch.app.incidents.service import get_incident
from wavewatch.app.rules.schemas import LONGEST_SILENCE_S, Silence

router = APIRouter(tags=["incidents"])


@router.put("/incidents/{incident_id}/acknowledgement")
def acknowledge(context: Current, caller: Responder, incident_id: Number) -> IncidentDetail:
    """Somebody is on it, so it neither alerts nor escalates, unless it gets worse."""
    triage.acknowledge(context, caller.scope, caller.name, incident_id)
    return get_incident(context, caller.scope, incident_id)


@router.delete("/incidents/{incident_id}/acknowledgement")
def take_acknowledgement_back(context: Current, caller: Responder, incident_id: Number) -> IncidentDetail:
    triage.acknowledge(context, caller.scope, caller.name, incident_id, acknowledged=False)
    return get_incident(context, caller.scope, incident_id)


@router.post("/incidents/{incident_id}/escalation")
def escalate(context: Current, caller: Operator, incident_id: Number) -> IncidentDetail:
    """Alerts now, as critical, whatever holds it back."""
    triage.escalate(context, caller.name, incident_id)
    return get_incident(context, caller.scope, incident_id)


@router.post("/incidents/{incident_id}/resolution")
def resolve(
    context: Current, caller: Operator, incident_id: Number, why: triage.ResolutionNote
) -> IncidentDetail:
    """It opens again if it gets worse, or ends and comes back. For a missing GPU, it accepts the count."""
    triage.resolve(context, caller.name, incident_id, why.note)
    return get_incident(context, caller.scope, incident_id)


@router.post("/incidents/{incident_id}/meant-to-wait", status_code=201)
def mean_to_wait(
    context: Current,
    caller: Operator,
    incident_id: Number,
    duration_s: Annotated[float, Query(gt=0, le=LONGEST_SILENCE_S)] = ignoring.IGNORE_S,
) -> Silence:
    """Resolves it. For a while, this workload opens no incident and is not captured automatically."""
    return ignoring.ignore(context, caller.name, incident_id, duration_s)


@router.delete("/incidents/{incident_id}/evidence", status_code=204)
def delete_evidence(context: Current, caller: Admin, incident_id: Number) -> None:
    """Deletes a resolved incident's captures, uploads, stacks and ranks, and all that quotes them."""
    evidence.delete_evidence(context, caller.name, incident_id)

"""The form that deletes an incident's evidence."""

from fastapi import APIRouter, Response

from wavewatch.app.access.callers import Admin
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Number
from wavewatch.app.core.rendering import redirect
from wavewatch.app.evidence import service

router = APIRouter()


@router.post("/incidents/{incident_id}/delete-evidence")
def delete_evidence(context: Current, caller: Admin, incident_id: Number) -> Response:
    service.delete_evidence(context, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")

from fastapi import APIRouter

from wavewatch.app.access.callers import Admin
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Number
from wavewatch.app.evidence import service

router = APIRouter(tags=["incidents"])


@router.delete("/incidents/{incident_id}/evidence", status_code=204)
def delete_evidence(context: Current, caller: Admin, incident_id: Number) -> None:
    """Deletes a resolved incident's captures, Python stacks and ranks, and the sentences that quote them."""
    service.delete_evidence(context, caller.name, incident_id)

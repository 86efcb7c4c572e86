from fastapi import APIRouter

from wavewatch.app.access.callers import Viewer
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing, Number, NumberFilter, Paged
from wavewatch.app.incidents import service
from wavewatch.app.incidents.schemas import Incident, IncidentDetail

router = APIRouter(tags=["incidents"])


@router.get("/incidents")
def list_incidents(
    context: Current,
    _: Viewer,
    window: Paged,
    state: service.State | None = None,
    job_id: NumberFilter = None,
    node: str | None = None,
    gpu: str | None = None,
) -> Listing[Incident]:
    """Newest first."""
    return service.list_incidents(context, window, state, job_id, node, gpu)


@router.get("/incidents/{incident_id}")
def get_incident(context: Current, _: Viewer, incident_id: Number) -> IncidentDetail:
    """The incident with its job's ranks and its timeline."""
    return service.get_incident(context, incident_id)

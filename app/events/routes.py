from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from wavewatch.app.access.callers import CallingNode, Viewer
from wavewatch.app.core.bodies import LARGEST_MESSAGE, decode, read_body
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing, Paged
from wavewatch.app.core.message_limits import check_events
from wavewatch.app.events import service
from wavewatch.model.common import Severity
from wavewatch.model.messages import EventsMessage, Reply

router = APIRouter(tags=["events"])


@router.get("/events")
def list_events(
    context: Current,
    _: Viewer,
    window: Paged,
    node: str | None = None,
    pci_address: str | None = None,
    severity: Severity | None = None,
) -> Listing[service.NodeEvent]:
    """What the drivers have reported, newest first. `at` is by the server's clock."""
    return service.list_events(context, window, node, pci_address, severity)


@router.post("/agent/events", include_in_schema=False)
async def take_events(context: Current, node_id: CallingNode, request: Request) -> Reply:
    body = await read_body(request.receive, LARGEST_MESSAGE)
    check_events(body, message := decode(body, EventsMessage))
    await run_in_threadpool(service.store_events, context, node_id, message)
    return Reply()

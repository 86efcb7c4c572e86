from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from wavewatch.app.access.callers import CallingNode, Operator, Viewer
from wavewatch.app.captures import intake, requests, service
from wavewatch.app.core.bodies import LARGEST_CAPTURE, decode, read_body
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing, Number, NumberFilter, Paged
from wavewatch.model.messages import CaptureMessage, Reply

router = APIRouter(tags=["captures"])


@router.get("/captures")
def list_captures(
    context: Current,
    _: Viewer,
    window: Paged,
    incident_id: NumberFilter = None,
    job_id: NumberFilter = None,
    node: str | None = None,
) -> Listing[service.CaptureSummary]:
    """Newest first, the failed ones too."""
    return service.list_captures(context, window, incident_id, job_id, node)


@router.get("/captures/{capture_id}")
def get_capture(context: Current, _: Viewer, capture_id: Number) -> service.CaptureDetail:
    """The capture with its diagnosis, in the form that `wavewatch diagnose --json` prints."""
    return service.get_capture(context, capture_id)


@router.post("/nodes/{name}/processes/{pid}/captures", status_code=202)
def request_capture(context: Current, caller: Operator, name: str, pid: Number) -> service.CaptureDetail:
    """Asks the node to attach a debugger. That pauses the job, and can wedge a healthy persistent kernel."""
    return service.get_capture(context, requests.request_by_hand(context, caller.name, name, pid))


@router.post("/captures", status_code=201, include_in_schema=False)
async def store_capture(context: Current, caller: Operator, request: Request) -> service.CaptureDetail:
    message = decode(await read_body(request.receive, LARGEST_CAPTURE), CaptureMessage)
    capture_id = await run_in_threadpool(intake.store_upload, context, caller.name, message)
    return await run_in_threadpool(service.get_capture, context, capture_id)


@router.post("/agent/capture", include_in_schema=False)
async def take_capture(context: Current, node_id: CallingNode, request: Request) -> Reply:
    message = decode(await read_body(request.receive, LARGEST_CAPTURE), CaptureMessage)
    await run_in_threadpool(intake.store_from_agent, context, node_id, message)
    return await run_in_threadpool(list_requests, context, node_id)


@router.get("/agent/requests", include_in_schema=False)
def list_requests(context: Current, node_id: CallingNode) -> Reply:
    with context.database.read() as db:
        return Reply(requests=requests.waiting_requests(db, node_id)[node_id])

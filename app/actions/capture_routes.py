from fastapi import APIRouter

from wavewatch.app.access.callers import AnyOperator, Responder
from wavewatch.app.actions.captures import request_by_hand
from wavewatch.app.actions.probes import ProbesAsked, request_probes
from wavewatch.app.captures.service import CaptureDetail, get_capture
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Number

router = APIRouter(tags=["captures"])


@router.post("/nodes/{name}/processes/{pid}/captures", status_code=202)
def request_capture(context: Current, caller: AnyOperator, name: str, pid: Number) -> CaptureDetail:
    """Asks the node to attach a debugger. That pauses the job, and can hang a healthy persistent kernel."""
    return get_capture(context, caller.scope, request_by_hand(context, caller.scope, caller.name, name, pid))


@router.post("/jobs/{job_id}/probes", status_code=202)
def probe_job(context: Current, caller: Responder, job_id: Number) -> ProbesAsked:
    """Asks its nodes for its ranks' stacks, which pauses nothing. Read them at `jobs/{job_id}/stacks`."""
    return request_probes(context, caller.scope, caller.name, job_id)

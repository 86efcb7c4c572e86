import msgspec
from fastapi import APIRouter, Response

from wavewatch.app.access.callers import Viewer
from wavewatch.app.core.context import Current
from wavewatch.app.pulses.states import GpuStates, gpu_states

router = APIRouter(tags=["nodes"])


@router.get("/gpu-states", response_model=GpuStates)
def get_gpu_states(context: Current, _: Viewer, gauge: str = "utilization_percent") -> Response:
    """The state and one gauge of every GPU in each node's latest pulse, in one answer."""
    return Response(msgspec.json.encode(gpu_states(context, gauge)), media_type="application/json")

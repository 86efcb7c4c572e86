from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Query, Response

from wavewatch.app.access.callers import Member
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing, Paged
from wavewatch.app.core.periods import Time
from wavewatch.app.nodes import service
from wavewatch.app.nodes.filters import GpuFilter, NodeFilter
from wavewatch.app.nodes.gpu_states import GpuStates, gpu_states
from wavewatch.app.nodes.history.service import History, gpu_history
from wavewatch.app.nodes.schemas import GpuDetail, GpuSummary, NodeDetail, NodeSummary

router = APIRouter(tags=["nodes"])


@router.get("/nodes")
def list_nodes(
    context: Current, _: Member, window: Paged, wanted: Annotated[NodeFilter, Depends()]
) -> Listing[NodeSummary]:
    """Retired nodes are left out. A node's `state` is that of its most worrying GPU."""
    return service.list_nodes(context, window, wanted)


@router.get("/nodes/{name}")
def get_node(context: Current, caller: Member, name: str) -> NodeDetail:
    """The node with its inventory and its latest pulse."""
    return service.get_node(context, caller.scope, name)


@router.get("/gpus")
def list_gpus(
    context: Current, _: Member, window: Paged, wanted: Annotated[GpuFilter, Depends()]
) -> Listing[GpuSummary]:
    return service.list_gpus(context, window, wanted)


@router.get("/gpus/{gpu_id}")
def get_gpu(context: Current, caller: Member, gpu_id: str) -> GpuDetail:
    """The GPU with its pools, links, processes and queues."""
    return service.get_gpu(context, caller.scope, gpu_id)


@router.get("/gpu-states", response_model=GpuStates)
def get_gpu_states(context: Current, _: Member, gauge: str = "utilization_percent") -> Response:
    """The state and one gauge of every GPU in each node's latest pulse, in one answer.

    `states` and `values` go through `nodes` in turn, and through each node's layout of PCI addresses.
    Retired nodes, and those that have never sent a pulse, are left out.
    """
    return Response(msgspec.json.encode(gpu_states(context, gauge)), media_type="application/json")


@router.get("/gpus/{gpu_id}/history", response_model=History)
def get_history(
    context: Current,
    _: Member,
    gpu_id: str,
    span_s: Annotated[int, Query(ge=60, le=90 * 86_400)] = 3600,
    partition: str | None = None,
    until: Time = None,
) -> Response:
    """The gauges of the GPU, or of one partition, at a few hundred points.

    They cover the `span_s` seconds before `until`, which is now unless it is given.
    """
    history = gpu_history(context, gpu_id, span_s, partition, until)
    return Response(msgspec.json.encode(history), media_type="application/json")

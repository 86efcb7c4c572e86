from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from wavewatch.app.access.callers import CallingNode, Enroller, Viewer
from wavewatch.app.core.bodies import LARGEST_MESSAGE, decode, read_body
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing, Paged
from wavewatch.app.core.message_limits import check_inventory
from wavewatch.app.nodes import intake, service
from wavewatch.app.nodes.schemas import GpuDetail, GpuSummary, NodeDetail, NodeSummary
from wavewatch.model.common import Vendor
from wavewatch.model.messages import Credential, Enrolment, InventoryMessage, Reply

router = APIRouter(tags=["nodes"])


@router.get("/nodes")
def list_nodes(context: Current, _: Viewer, window: Paged) -> Listing[NodeSummary]:
    """Retired nodes are left out."""
    return service.list_nodes(context, window)


@router.get("/nodes/{name}")
def get_node(context: Current, _: Viewer, name: str) -> NodeDetail:
    """The node with its inventory and its latest pulse."""
    return service.get_node(context, name)


@router.get("/gpus")
def list_gpus(
    context: Current, _: Viewer, window: Paged, node: str | None = None, vendor: Vendor | None = None
) -> Listing[GpuSummary]:
    return service.list_gpus(context, window, node, vendor)


@router.get("/gpus/{gpu_id}")
def get_gpu(context: Current, _: Viewer, gpu_id: str) -> GpuDetail:
    """The GPU with its pools, links, processes and queues."""
    return service.get_gpu(context, gpu_id)


@router.post("/agent/enrol", include_in_schema=False)
async def enrol(context: Current, caller: Enroller, request: Request) -> Credential:
    enrolment = decode(await read_body(request.receive, LARGEST_MESSAGE), Enrolment)
    return Credential(token=await run_in_threadpool(intake.enrol, context, caller, enrolment.node))


@router.post("/agent/inventory", include_in_schema=False)
async def take_inventory(context: Current, node_id: CallingNode, request: Request) -> Reply:
    body = await read_body(request.receive, LARGEST_MESSAGE)
    check_inventory(body, message := decode(body, InventoryMessage))
    await run_in_threadpool(intake.store_inventory, context, node_id, message)
    return Reply()

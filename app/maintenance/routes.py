from fastapi import APIRouter

from wavewatch.app.access.callers import Operator, Viewer
from wavewatch.app.core.context import Current
from wavewatch.app.maintenance import service
from wavewatch.app.maintenance.service import NewMaintenance, NodeStatus

router = APIRouter(tags=["nodes"])


@router.get("/nodes/{name}/maintenance")
def get_maintenance(context: Current, _: Viewer, name: str) -> NodeStatus:
    """Whether the node is in maintenance, or retired."""
    return service.status(context, name)


@router.put("/nodes/{name}/maintenance")
def start_maintenance(context: Current, caller: Operator, name: str, wanted: NewMaintenance) -> NodeStatus:
    """Nothing that is blamed on the node pages meanwhile."""
    service.start(context, caller.name, name, wanted)
    return service.status(context, name)


@router.delete("/nodes/{name}/maintenance")
def end_maintenance(context: Current, caller: Operator, name: str) -> NodeStatus:
    service.end(context, caller.name, name)
    return service.status(context, name)


@router.post("/nodes/{name}/retirement")
def retire_node(context: Current, caller: Operator, name: str) -> NodeStatus:
    """Resolves a silent node's incidents, and stops waiting for it. It returns if it sends again."""
    service.retire(context, caller.name, name)
    return service.status(context, name)

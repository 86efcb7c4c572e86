from fastapi import APIRouter

from wavewatch.app.access.callers import Member, Operator
from wavewatch.app.actions import maintenance
from wavewatch.app.actions.maintenance import NewMaintenance, NodeStatus
from wavewatch.app.core.context import Current

router = APIRouter(tags=["nodes"])


@router.get("/nodes/{name}/maintenance")
def get_maintenance(context: Current, caller: Member, name: str) -> NodeStatus:
    """Whether the node is in maintenance, drained by wavewatch, or retired."""
    return maintenance.status(context, caller.scope, name)


@router.put("/nodes/{name}/maintenance")
def start_maintenance(context: Current, caller: Operator, name: str, wanted: NewMaintenance) -> NodeStatus:
    """Nothing that is blamed on the node alerts meanwhile."""
    maintenance.start(context, caller.name, name, wanted)
    return maintenance.status(context, caller.scope, name)


@router.delete("/nodes/{name}/maintenance")
def end_maintenance(context: Current, caller: Operator, name: str) -> NodeStatus:
    maintenance.end(context, caller.name, name)
    return maintenance.status(context, caller.scope, name)


@router.post("/nodes/{name}/retirement")
def retire_node(context: Current, caller: Operator, name: str) -> NodeStatus:
    """Resolves a silent node's incidents, and stops waiting for it. It returns if it sends again."""
    maintenance.retire(context, caller.name, name)
    return maintenance.status(context, caller.scope, name)

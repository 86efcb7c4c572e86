"""The buttons on a node's page."""

from fastapi import APIRouter, Response

from wavewatch.app.access.callers import Operator
from wavewatch.app.core.context import Current
from wavewatch.app.core.rendering import environment, redirect
from wavewatch.app.maintenance import service
from wavewatch.app.rules.forms import Filled, read_form

router = APIRouter()
environment().globals["maintenance_of"] = service.status  # for nodes/actions.html


@router.post("/nodes/{name}/maintenance")
def start_maintenance(context: Current, caller: Operator, name: str, form: Filled) -> Response:
    service.start(context, caller.name, name, read_form(service.NewMaintenance, form))
    return redirect(f"/nodes/{name}")


@router.post("/nodes/{name}/maintenance/end")
def end_maintenance(context: Current, caller: Operator, name: str) -> Response:
    service.end(context, caller.name, name)
    return redirect(f"/nodes/{name}")


@router.post("/nodes/{name}/retire")
def retire_node(context: Current, caller: Operator, name: str) -> Response:
    service.retire(context, caller.name, name)
    return redirect(f"/nodes/{name}")

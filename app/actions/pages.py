"""The buttons on the pages of incidents and nodes."""

from fastapi import APIRouter, Response

from wavewatch.app.access.callers import Admin, AnyOperator, Operator, Responder
from wavewatch.app.actions import evidence, ignoring, maintenance, triage
from wavewatch.app.actions.captures import request_by_hand
from wavewatch.app.actions.probes import request_probes
from wavewatch.app.core.context import Current
from wavewatch.app.core.forms import Filled
from wavewatch.app.core.listing import Number
from wavewatch.app.core.rendering import environment, redirect
from wavewatch.app.rules.forms import read_form

router = APIRouter()


@router.post("/incidents/{incident_id}/acknowledge")
def acknowledge(context: Current, caller: Responder, incident_id: Number) -> Response:
    triage.acknowledge(context, caller.scope, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")


@router.post("/incidents/{incident_id}/unacknowledge")
def take_acknowledgement_back(context: Current, caller: Responder, incident_id: Number) -> Response:
    triage.acknowledge(context, caller.scope, caller.name, incident_id, acknowledged=False)
    return redirect(f"/incidents/{incident_id}")


@router.post("/incidents/{incident_id}/escalate")
def escalate(context: Current, caller: Operator, incident_id: Number) -> Response:
    triage.escalate(context, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")


@router.post("/incidents/{incident_id}/resolve")
def resolve(context: Current, caller: Operator, incident_id: Number, form: Filled) -> Response:
    triage.resolve(context, caller.name, incident_id, read_form(triage.ResolutionNote, form).note)
    return redirect(f"/incidents/{incident_id}")


@router.post("/incidents/{incident_id}/meant-to-wait")
def ignore_workload(context: Current, caller: Operator, incident_id: Number) -> Response:
    ignoring.ignore(context, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")


@router.post("/incidents/{incident_id}/stop-ignoring")
def stop_ignoring(context: Current, caller: Operator, incident_id: Number) -> Response:
    ignoring.stop_ignoring(context, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")


environment().globals["ignored_by"] = ignoring.ignored_by  # for incidents/actions.html


@router.post("/incidents/{incident_id}/delete-evidence")
def delete_evidence(context: Current, caller: Admin, incident_id: Number) -> Response:
    evidence.delete_evidence(context, caller.name, incident_id)
    return redirect(f"/incidents/{incident_id}")


environment().globals["maintenance_of"] = maintenance.status  # for nodes/actions.html


@router.post("/nodes/{name}/maintenance")
def start_maintenance(context: Current, caller: Operator, name: str, form: Filled) -> Response:
    maintenance.start(context, caller.name, name, read_form(maintenance.NewMaintenance, form))
    return redirect(f"/nodes/{name}")


@router.post("/nodes/{name}/maintenance/end")
def end_maintenance(context: Current, caller: Operator, name: str) -> Response:
    maintenance.end(context, caller.name, name)
    return redirect(f"/nodes/{name}")


@router.post("/nodes/{name}/retire")
def retire_node(context: Current, caller: Operator, name: str) -> Response:
    maintenance.retire(context, caller.name, name)
    return redirect(f"/nodes/{name}")


@router.post("/nodes/{name}/processes/{pid}/captures")
def ask_for_capture(context: Current, caller: AnyOperator, name: str, pid: Number) -> Response:
    return redirect(f"/captures/{request_by_hand(context, caller.scope, caller.name, name, pid)}")


@router.post("/jobs/{job_id}/probes")
def probe_job(context: Current, caller: Responder, job_id: Number) -> Response:
    request_probes(context, caller.scope, caller.name, job_id)
    return redirect(f"/jobs/{job_id}#stacks")

"""A node, a GPU, and the lists of nodes and of driver events."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from wavewatch.app.access.callers import Member
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Paged, Window
from wavewatch.app.core.rendering import Nav, render
from wavewatch.app.dashboard.fleet.agent_versions import count_versions, is_behind
from wavewatch.app.dashboard.fleet.drawing import draw
from wavewatch.app.dashboard.fleet.drift import differences_of
from wavewatch.app.dashboard.fleet.index import FleetIndex
from wavewatch.app.dashboard.fleet.related import incidents_around, jobs_by_pid
from wavewatch.app.dashboard.fleet.usage import usages_on
from wavewatch.app.nodes import service
from wavewatch.app.nodes.changes import list_changes
from wavewatch.app.nodes.events import EventFilter, list_events
from wavewatch.app.nodes.filters import GpuFilter, NodeFilter
from wavewatch.app.nodes.records.service import record_of_gpu
from wavewatch.diagnosis.host_rows import port_rows, setting_rows
from wavewatch.model.common import Severity
from wavewatch.model.health import Health
from wavewatch.model.topology import Inventory

router = APIRouter()
NAV = (Nav("Nodes", "/nodes", 35, shown_to="both"), Nav("Events", "/events", 50, shown_to="both"))


@router.get("/nodes")
def nodes_page(
    request: Request,
    context: Current,
    caller: Member,
    window: Paged,
    health: Health | None = None,
    agent_version: str = "",
) -> Response:
    fleet, unread = context.instance(FleetIndex).inventories(context)
    wanted = NodeFilter(health=(health,) if health else (), agent_version=agent_version or None)
    nodes = service.list_nodes(context, window, wanted)
    return render(
        request,
        caller,
        "nodes/list.html",
        nodes=nodes,
        usages=usages_on(context, caller.scope, {node.name for node in nodes.items}),
        versions=count_versions(fleet),
        unread_nodes=unread,
        is_behind=is_behind,
        health=health,
        agent_version=agent_version,
    )


@router.get("/nodes/{name}")
def node_page(request: Request, context: Current, caller: Member, name: str) -> Response:
    node, jobs = service.get_node(context, caller.scope, name), jobs_by_pid(context, caller.scope, name)
    gpus = service.list_gpus(context, Window(limit=1000), GpuFilter(node=name)).items
    gpus.sort(key=lambda gpu: gpu.index)
    return render(
        request,
        caller,
        "nodes/node.html",
        node=node,
        gpus=gpus,
        jobs=jobs,
        drawing=draw(node.inventory or Inventory(), gpus, node.pulse),
        usages=usages_on(context, caller.scope, {name})[name],
        ports=port_rows(node.inventory or Inventory(), None if node.stale else node.pulse),
        pcie_settings=setting_rows(node.pulse),
        incidents=incidents_around(context, caller.scope, set(jobs.values()), node=name),
        events=list_events(context, caller.scope, Window(limit=10), EventFilter(node=name)),
        changes=list_changes(context, Window(limit=10), name),
        differences=differences_of(context, name),
    )


@router.get("/gpus/{gpu_id}")
def gpu_page(
    request: Request,
    context: Current,
    caller: Member,
    gpu_id: str,
    span_s: Annotated[int, Query(ge=60, le=90 * 86_400)] = 3600,
) -> Response:
    gpu = service.get_gpu(context, caller.scope, gpu_id)
    jobs = jobs_by_pid(context, caller.scope, gpu.node)
    own_jobs = {jobs[process.pid] for process in gpu.processes if process.pid in jobs}
    incidents = incidents_around(context, caller.scope, own_jobs, gpu=gpu_id)
    events = list_events(
        context, caller.scope, Window(limit=50), EventFilter(node=gpu.node, pci_address=gpu.pci_address)
    ).items
    marks = {
        "incidents": [{"id": each.id, "since": each.since, "until": each.resolved_at} for each in incidents],
        "events": [{"at": each.at, "name": each.name[:24]} for each in events],
    }
    return render(
        request,
        caller,
        "nodes/gpu.html",
        gpu=gpu,
        usage=usages_on(context, caller.scope, {gpu.node})[gpu.node].get(gpu.pci_address),
        jobs=jobs,
        incidents=incidents,
        events=events[:10],
        marks=marks,
        record=None if caller.scope.limited else record_of_gpu(context, gpu_id),
        span_s=span_s,
    )


@router.get("/events")
def events_page(
    request: Request,
    context: Current,
    caller: Member,
    window: Paged,
    node: str = "",
    severity: Severity | None = None,
) -> Response:
    wanted = EventFilter(node=node.strip() or None, severity=(severity,) if severity else ())
    events = list_events(context, caller.scope, window, wanted)
    return render(request, caller, "events/list.html", events=events, node=node, severity=severity)

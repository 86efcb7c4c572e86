"""The fleet, its coverage, the search, and how to add a node."""

import math
import shlex
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Query, Request, Response
from markupsafe import Markup

from wavewatch.app.access.callers import Admin, Member, Viewer
from wavewatch.app.accounts.tokens import issue
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.listing import Paged, SearchText
from wavewatch.app.core.rendering import Nav, fragment, redirect, render
from wavewatch.app.dashboard.fleet import index
from wavewatch.app.dashboard.fleet.coverage import coverage
from wavewatch.app.dashboard.fleet.heat_map import fleet_map
from wavewatch.app.dashboard.fleet.losses import losses
from wavewatch.app.dashboard.fleet.schemas import FleetMap, MapQuery
from wavewatch.app.dashboard.fleet.search import MOST_OF_A_KIND, search
from wavewatch.app.dashboard.shared import SharedViews
from wavewatch.model.pulse import GAUGES

router = APIRouter()
NAV = (
    Nav("Fleet", "/", 10),
    Nav("Fleet", "/?show=health", 36, shown_to="limited"),
    Nav("Coverage", "/coverage", 60),
)


def _shared_for_s(fleet: FleetMap) -> float:
    """After a start, every open page asks for a map each second, until it is whole."""
    if fleet.node_count + fleet.unread_nodes <= index.SMALL_FLEET:
        return 0
    return 1 if fleet.unread_nodes else math.inf


@router.get("/")
def fleet_page(
    request: Request, context: Current, caller: Member, query: Annotated[MapQuery, Query()]
) -> Response:
    if caller.scope.limited and not request.query_params:
        return redirect("/jobs")

    def draw() -> tuple[FleetMap, Markup]:
        fleet = fleet_map(context, caller.scope, query)
        return fleet, fragment(
            request, caller, "fleet/heat_map.html", fleet=fleet, asked=query, gauges=GAUGES
        )

    fleet, heat_map = context.instance(SharedViews).get(
        ("map", caller.scope, request.url.query),
        draw,
        longest_s=lambda drawn: _shared_for_s(drawn[0]),
    )
    if not fleet.node_count and not fleet.unread_nodes and not caller.scope.limited:
        return render(request, caller, "fleet/add_node.html", empty=True, **_joining(context, None))
    lost = losses(context, caller.scope)
    return render(request, caller, "fleet/fleet.html", fleet=fleet, heat_map=heat_map, losses=lost)


@router.get("/add-node")
def add_node_page(request: Request, context: Current, caller: Viewer) -> Response:
    return render(request, caller, "fleet/add_node.html", **_joining(context, None))


@router.post("/add-node")
def make_agent_token(request: Request, context: Current, caller: Admin) -> Response:
    token = issue(context, caller.name, "agent", "agent", None).token
    return render(request, caller, "fleet/add_node.html", **_joining(context, token))


@router.get("/coverage")
def coverage_page(request: Request, context: Current, caller: Member, window: Paged) -> Response:
    return render(request, caller, "fleet/coverage.html", coverage=coverage(context, window))


@router.get("/search")
def search_page(request: Request, context: Current, caller: Member, q: SearchText = "") -> Response:
    return render(
        request,
        caller,
        "fleet/search.html",
        query=q,
        hits=search(context, caller.scope, q),
        most=MOST_OF_A_KIND,
    )


def _joining(context: Context, token: str | None) -> dict[str, Any]:
    url = context.settings.public_url
    return {
        "command": shlex.join(["wavewatch", "agent", "--server", url, "--token", token or "TOKEN"]),
        "has_token": token is not None,
        "loopback": urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost"),
    }

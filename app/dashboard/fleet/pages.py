"""The fleet, its coverage, and the search."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from markupsafe import Markup

from wavewatch.app.access.callers import Member
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Paged, SearchText
from wavewatch.app.core.rendering import Nav, fragment, redirect, render
from wavewatch.app.dashboard.add_node_pages import joining_page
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
        keep=lambda drawn: drawn[0].node_count > index.SMALL_FLEET and not drawn[0].unread_nodes,
    )
    if not fleet.node_count and not fleet.unread_nodes and not caller.scope.limited:
        return joining_page(request, context, caller, empty=True)
    lost = losses(context, caller.scope)
    return render(request, caller, "fleet/fleet.html", fleet=fleet, heat_map=heat_map, losses=lost)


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

"""The fleet, its coverage, and the search."""

import math
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from markupsafe import Markup

from wavewatch.app.access.callers import Member
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import MaybePaged, Paged, SearchText
from wavewatch.app.core.rendering import Nav, environment, fragment, redirect, render
from wavewatch.app.dashboard.add_node_pages import joining_page
from wavewatch.app.dashboard.fleet import index
from wavewatch.app.dashboard.fleet.coverage import coverage
from wavewatch.app.dashboard.fleet.heat_map import fleet_map
from wavewatch.app.dashboard.fleet.losses import losses, losses_of_the_day
from wavewatch.app.dashboard.fleet.overview import Overview
from wavewatch.app.dashboard.fleet.schemas import FleetMap, HitKind, MapQuery
from wavewatch.app.dashboard.fleet.search import search
from wavewatch.app.dashboard.incident_rows import incident_rows
from wavewatch.app.dashboard.shared import SharedViews
from wavewatch.app.incidents.leading import with_folded
from wavewatch.model.pulse import GAUGES

environment().globals["incident_rows"] = incident_rows  # for incidents/parts.html
_MOST_MAPS = 16
router = APIRouter()
NAV = (
    Nav("Fleet", "/", 10),
    Nav("Fleet", "/?show=health", 36, shown_to="limited"),
    Nav("Coverage", "/coverage", 60),
)


class _Maps(NamedTuple):
    overview: Overview
    drawn: dict[str, tuple[FleetMap, Markup]]  # by query


def _shared_for_s(maps: _Maps) -> float:
    """After a start, every open page asks for a map each second, until it is whole."""
    if len(maps.overview.nodes) + maps.overview.unread <= index.SMALL_FLEET:
        return 0
    return 1 if maps.overview.unread else math.inf


@router.get("/")
def fleet_page(
    request: Request, context: Current, caller: Member, query: Annotated[MapQuery, Query()]
) -> Response:
    if caller.scope.limited and not request.query_params:
        return redirect("/jobs")

    shared = context.instance(SharedViews).get(
        ("map", caller.scope), lambda: _Maps(Overview(context, caller.scope), {}), _shared_for_s
    )
    if (drawn := shared.drawn.get(request.url.query)) is None:
        # Several jobs can have the name that was asked for.
        group = query.group or ("job" if query.job.strip() or query.job_id else "")
        fleet = fleet_map(context, caller.scope, query.model_copy(update={"group": group}), shared.overview)
        values = {"fleet": fleet, "asked": query, "grouping": group, "gauges": GAUGES}
        drawn = fleet, fragment(request, caller, "fleet/heat_map.html", **values)
        if len(shared.drawn) < _MOST_MAPS:
            shared.drawn[request.url.query] = drawn
    fleet, heat_map = drawn
    if not fleet.node_count and not fleet.unread_nodes and not caller.scope.limited:
        return joining_page(request, context, caller, empty=True)
    lost = losses(context, caller.scope)
    worst = with_folded(context, caller.scope, lost.worst)
    return render(
        request, caller, "fleet/fleet.html", fleet=fleet, heat_map=heat_map, losses=lost, worst=worst
    )


@router.get("/lost-hours/day")
def lost_day_page(request: Request, context: Current, caller: Member, window: Paged) -> Response:
    lost, total = losses_of_the_day(context, caller.scope, window)
    return render(request, caller, "fleet/lost_day.html", lost=lost, total=total)


@router.get("/coverage")
def coverage_page(request: Request, context: Current, caller: Member, window: Paged) -> Response:
    return render(request, caller, "fleet/coverage.html", coverage=coverage(context, window))


@router.get("/search")
def search_page(
    request: Request,
    context: Current,
    caller: Member,
    window: MaybePaged,
    q: SearchText = "",
    kind: HitKind | None = None,
) -> Response:
    hits = search(context, caller.scope, q, kind, window)
    return render(request, caller, "fleet/search.html", query=q, kind=kind, hits=hits)

from typing import Annotated

from fastapi import APIRouter, Query

from wavewatch.app.access.callers import Member
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing, MaybePaged, OptionalWindow, Paged, SearchText
from wavewatch.app.dashboard.fleet.coverage import coverage
from wavewatch.app.dashboard.fleet.heat_map import fleet_map
from wavewatch.app.dashboard.fleet.losses import Losses, losses
from wavewatch.app.dashboard.fleet.overview import Overview
from wavewatch.app.dashboard.fleet.schemas import Coverage, FleetMap, Hit, HitKind, MapQuery
from wavewatch.app.dashboard.fleet.search import search

router = APIRouter(tags=["fleet"])


@router.get("/fleet/map")
def get_map(context: Current, caller: Member, query: Annotated[MapQuery, Query()]) -> FleetMap:
    """Every GPU by state or by a gauge. A block's `first` and `last` zoom in on it."""
    return fleet_map(context, caller.scope, query, Overview(context, caller.scope))


@router.get("/fleet/losses")
def get_losses(context: Current, caller: Member) -> Losses:
    """The open incidents, and the GPU-hours lost in the last 24 hours."""
    return losses(context, caller.scope)


@router.get("/fleet/coverage")
def get_coverage(context: Current, _: Member, window: Paged) -> Coverage:
    """Which nodes can detect a hang, which can capture one, and why the others cannot."""
    return coverage(context, window)


@router.get("/search")
def get_hits(
    context: Current, caller: Member, window: MaybePaged, q: SearchText, kind: HitKind | None = None
) -> Listing[Hit]:
    """Nodes, GPUs, pods, users, jobs, uploads, kernels and facts with `q` in their name: up to 20 of each.

    `kind` gives all of one kind, in pages.

    A job is also found by its owner, an incident by its number, an upload by its job and by an Xid that it
    holds, and a GPU by its serial number and its PCI address.
    """
    hits = search(context, caller.scope, q, kind, window)
    return Listing(hits.items, hits.next)


@router.get("/search/counts")
def count_hits(context: Current, caller: Member, q: SearchText = "") -> dict[HitKind, int]:
    """How many of each kind the search finds in all."""
    return search(context, caller.scope, q, None, OptionalWindow()).counts

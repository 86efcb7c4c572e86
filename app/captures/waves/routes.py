from typing import Annotated

from fastapi import APIRouter, Depends

from wavewatch.app.access.callers import Member
from wavewatch.app.captures.waves import service, sources
from wavewatch.app.captures.waves.schemas import (
    ClusterDetail,
    DispatchDetail,
    SourceView,
    WaveDetail,
    WaveSummary,
    WorkgroupDetail,
)
from wavewatch.app.core.context import Current
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import Listing, Number, NumberFilter, Paged

PREFIX = "/captures/{capture_id}/dispatches/{index}"
router = APIRouter(prefix=PREFIX, tags=["captures"])


def _open(context: Current, caller: Member, capture_id: Number, index: Number) -> service.Opened:
    return service.open_dispatch(context, caller.scope, capture_id, index)


Dispatch = Annotated[service.Opened, Depends(_open)]


@router.get("")
def get_dispatch(_: Member, opened: Dispatch) -> DispatchDetail:
    """Its waves by place, and maps of its grid. `index` counts in the capture's `diagnosis.dispatches`."""
    return opened.dispatch


@router.get("/waves")
def list_waves(
    _: Member, opened: Dispatch, window: Paged, place: NumberFilter = None
) -> Listing[WaveSummary]:
    """The suspects first. `place` is the id of one of the dispatch's `places`."""
    return service.list_waves(opened.wave_index, window, place)


@router.get("/clusters/{cluster}")
def get_cluster(_: Member, opened: Dispatch, cluster: str) -> ClusterDetail:
    """`cluster` is its coordinate, as in `2,1,0`."""
    return service.get_cluster(opened.wave_index, cluster)


@router.get("/workgroups/{workgroup}")
def get_workgroup(_: Member, opened: Dispatch, workgroup: str) -> WorkgroupDetail:
    """`workgroup` is its coordinate in the grid, as in `5,2,0`."""
    return service.get_workgroup(opened.wave_index, workgroup)


@router.get("/workgroups/{workgroup}/waves/{wave}")
def get_wave(_: Member, opened: Dispatch, workgroup: str, wave: str) -> WaveDetail:
    """Its lanes in each look, with their call stacks and instructions."""
    return service.get_wave(opened.wave_index, workgroup, wave)


@router.get("/workgroups/{workgroup}/waves/{wave}/source")
def get_source(context: Current, _: Member, opened: Dispatch, workgroup: str, wave: str) -> SourceView:
    """The source around its line, where the node has sent it or a person has supplied it."""
    source = sources.source_of(context, opened, service.get_wave(opened.wave_index, workgroup, wave))
    if source is None:
        raise NotFound("the binary names no source line for this wave")
    return source

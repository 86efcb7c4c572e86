"""Looks up a capture's dispatches, clusters, workgroups and waves."""

import functools
import threading
from contextlib import suppress
from typing import NamedTuple

from wavewatch.app.captures.service import CaptureDetail, get_capture, load_findings
from wavewatch.app.captures.waves.grid import grid_map
from wavewatch.app.captures.waves.schemas import (
    Change,
    ClusterDetail,
    DispatchDetail,
    Lanes,
    WaveDetail,
    WaveInLook,
    WaveSummary,
    WorkgroupDetail,
)
from wavewatch.app.captures.waves.wave_index import Entry, WaveIndex, by_place
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import Listing, Window, page_of
from wavewatch.app.core.scope import EVERYONE, Scope
from wavewatch.diagnosis.dispatches import DispatchCase
from wavewatch.diagnosis.tracks import find_dispatch
from wavewatch.diagnosis.wording import lane_numbers
from wavewatch.model.findings import Findings
from wavewatch.model.waves import Look, Wave

_MOST_CLUSTER_CELLS, _MOST_WORKGROUP_CELLS = 288, 640
_SHOWN_SUSPECTS = 8
_UNPACKING = threading.Lock()  # a second reader waits for the first one's result


class Opened(NamedTuple):
    capture: CaptureDetail
    wave_index: WaveIndex
    dispatch: DispatchDetail


def open_dispatch(context: Context, scope: Scope, capture_id: int, index: int) -> Opened:
    """`index` counts in the capture's `diagnosis.dispatches`."""
    capture = get_capture(context, scope, capture_id)  # never cached, so one that was deleted is gone
    if capture.diagnosis is None or index >= len(capture.diagnosis.dispatches):
        raise NotFound(f"capture {capture_id} has no dispatch {index}")
    with _UNPACKING:
        return Opened(capture, *_index_dispatch(context, capture_id, capture.finished_at, index))


def prepare(context: Context, scope: Scope, capture: CaptureDetail | None) -> None:
    """Unpacks a capture while its reader is still on the page that links to its waves."""
    if capture and capture.diagnosis and capture.diagnosis.dispatches:
        with suppress(NotFound):
            open_dispatch(context, scope, capture.id, 0)


def get_cluster(wave_index: WaveIndex, key: str) -> ClusterDetail:
    if key not in wave_index.clusters:
        raise NotFound(f"no cluster {key} is resident")
    entries, part = wave_index.clusters[key], wave_index.cluster(key)
    workgroups = tuple(map(wave_index.workgroup, dict.fromkeys(entry.workgroup_id for entry in entries)))
    assert part.coordinate
    return ClusterDetail(
        id=key,
        coordinate=part.coordinate,
        standing=part.standing,
        places=by_place(entries),
        workgroups=workgroups,
        workgroup_map=grid_map(workgroups, None, _MOST_WORKGROUP_CELLS),
    )


def get_workgroup(wave_index: WaveIndex, key: str) -> WorkgroupDetail:
    entries = _members(wave_index, key)
    _, cluster, workgroup, _ = entries[0].track.resident
    return WorkgroupDetail(
        id=key,
        coordinate=workgroup.coordinate,
        cluster=cluster.coordinate,
        coordinate_in_cluster=wave_index.case.dispatch.coordinate_in_cluster(cluster, workgroup),
        standing=entries[0].standing,
        waves=tuple(entry.summary() for entry in sorted(entries, key=lambda e: e.track.wave.number or 0)),
    )


def list_waves(wave_index: WaveIndex, window: Window, place: int | None = None) -> Listing[WaveSummary]:
    entries = [entry for entry in wave_index.entries if place in (None, entry.place_id)]
    found = page_of(entries, window)
    return Listing([entry.summary() for entry in found.items], found.next)


def get_wave(wave_index: WaveIndex, workgroup: str, key: str) -> WaveDetail:
    entry = next((each for each in _members(wave_index, workgroup) if each.id == key), None)
    if entry is None:
        raise NotFound(f"no wave {key} of workgroup {workgroup} is resident")
    case, track, wave = wave_index.case, entry.track, entry.track.wave
    focus = track.focus[1]
    return WaveDetail(
        summary=entry.summary(),
        workgroup=track.resident.workgroup.coordinate,
        cluster=track.resident.cluster.coordinate,
        reason=wave.exception or (wave_index.reason if entry.standing == "suspect" else None),
        exception=wave.exception,
        faulted_lanes=lane_numbers(wave.faulted_mask),
        lanes_per_wave=case.device.lanes_per_wave,
        lanes=tuple(sorted(_lanes(case.look, wave), key=lambda lanes: lanes.place is not focus)),
        looks=tuple(_in_look(case, entry, number, look) for number, look in enumerate(case.looks, 1)),
    )


def findings_of(context: Context, capture: CaptureDetail) -> Findings:
    with _UNPACKING:
        return _findings(context, capture.id, capture.finished_at)


@functools.lru_cache(maxsize=2)
def _findings(context: Context, capture_id: int, _read_at: float | None) -> Findings:
    """The time is in the key because a repeated upload replaces the findings."""
    return load_findings(context, capture_id)


@functools.lru_cache(maxsize=4)
def _index_dispatch(
    context: Context, capture_id: int, read_at: float | None, index: int
) -> tuple[WaveIndex, DispatchDetail]:
    diagnosis = get_capture(context, EVERYONE, capture_id).diagnosis
    assert diagnosis
    judged = diagnosis.dispatches[index]
    looks = _findings(context, capture_id, read_at).series[judged.process].looks
    case = DispatchCase(looks, next(d for look in looks[::-1] for d in look.dispatches if d.id == judged.id))
    wave_index, dispatch = WaveIndex(case, judged), case.dispatch
    clusters = map(wave_index.cluster, wave_index.clusters)
    workgroups = map(wave_index.workgroup, wave_index.workgroups)
    return wave_index, DispatchDetail(
        diagnosis=judged,
        vendor=case.look.vendor,
        device=case.device,
        queue=dispatch.queue,
        look_count=len(looks),
        clusters_in_grid=dispatch.clusters_in_grid,
        workgroups_in_grid=dispatch.workgroups_in_grid,
        workgroups_in_cluster=dispatch.workgroups_in_cluster,
        workgroup_count=len(wave_index.workgroups),
        suspects=tuple(entry.summary() for entry in wave_index.suspects[:_SHOWN_SUSPECTS]),
        places=by_place(wave_index.entries),
        change=_change(case),
        cluster_map=grid_map(list(clusters), dispatch.clusters_in_grid, _MOST_CLUSTER_CELLS),
        workgroup_map=grid_map(list(workgroups), dispatch.workgroups_in_grid, _MOST_WORKGROUP_CELLS),
    )


def _change(case: DispatchCase) -> Change | None:
    if len(case.looks) < 2:
        return None
    first, last = case.looks[-2:]
    before, after = (_wave_count(look, case) for look in (first, last))
    stayed = [track for track in case.tracks if track.earlier] if case.look is last else []
    return Change(
        gap_s=last.taken_at - first.taken_at if first.taken_at and last.taken_at else None,
        stayed=len(stayed),
        arrived=after - len(stayed),
        left=max(before - len(stayed), 0),
        moved=sum(track.moved for track in stayed),
        compared=sum(track.wave.changed_registers is not None for track in stayed),
        changed_registers=sum(bool(track.wave.changed_registers) for track in stayed),
    )


def _wave_count(look: Look, case: DispatchCase) -> int:
    dispatch = find_dispatch(look, case.dispatch)
    return sum(len(group.waves) for each in dispatch.clusters for group in each.workgroups) if dispatch else 0


def _members(wave_index: WaveIndex, workgroup: str) -> list[Entry]:
    if workgroup not in wave_index.workgroups:
        raise NotFound(f"no workgroup {workgroup} is resident")
    return wave_index.workgroups[workgroup]


def _lanes(look: Look, wave: Wave) -> tuple[Lanes, ...]:
    return tuple(
        Lanes(mask=f"{mask:#010x}" if mask else None, numbers=lane_numbers(mask), place=look.places[place])
        for mask, place in wave.lanes
    )


def _in_look(case: DispatchCase, entry: Entry, number: int, look: Look) -> WaveInLook:
    track = entry.track
    if look is case.look or look is case.earlier_look:
        wave = track.wave if look is case.look else track.earlier
    else:
        dispatch = find_dispatch(look, case.dispatch)
        residents = dispatch.residents() if dispatch else ()
        wave = next((each.wave for each in residents if each.key == track.resident.key), None)
    if wave is None:
        return WaveInLook(look=number, taken_at=look.taken_at, resident=False)
    return WaveInLook(
        look=number,
        taken_at=look.taken_at,
        resident=True,
        active_mask=None if wave.active_mask is None else f"{wave.active_mask:#010x}",
        changed_registers=wave.changed_registers,
        lanes=_lanes(look, wave),
    )

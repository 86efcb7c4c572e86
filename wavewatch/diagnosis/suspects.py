"""Finds the waves that hold the others up."""

from collections import Counter, defaultdict
from typing import NamedTuple

from wavewatch.diagnosis.tracks import Track

NOT_PARKED = "it is not parked at a barrier"
RESTLESS = "all waves are at barriers, and this one moves or has split"
MINORITY = "few waves are at its place; the code does not show which wave waits for which"


class Suspicion(NamedTuple):
    tracks: list[Track]  # the likeliest first
    reason: str


def find_suspects(tracks: list[Track]) -> Suspicion:
    faulted = [track for track in tracks if track.wave.exception]
    if faulted:
        return Suspicion(faulted, "it has an exception")
    if unparked := _unparked(tracks):
        return Suspicion(_rarest_first(unparked), NOT_PARKED)
    stances = [track.stance for track in tracks]
    unread = [track for track, stance in zip(tracks, stances, strict=True) if stance == "unknown"]
    if unread and len(unread) < len(tracks):
        minority = _minority(unread)
        return Suspicion(minority, MINORITY) if minority else Suspicion(_rarest_first(unread), NOT_PARKED)
    restless = [] if unread else [track for track in tracks if track.moved or len(track.places) > 1]
    if restless and (len(restless) < len(tracks) or len(tracks) == 1):
        split = [track for track in restless if len(track.places) > 1]
        return Suspicion(_rarest_first(split or restless), RESTLESS)
    return Suspicion(_minority(tracks), MINORITY)


def _unparked(tracks: list[Track]) -> list[Track]:
    stances = [track.stance for track in tracks]
    loops_running: dict[int, set[str | None]] = defaultdict(set)
    for track, stance in zip(tracks, stances, strict=True):
        if stance == "running":
            loops_running[id(track.resident.cluster)].add(track.focus[1].loop_start)

    def waits_for_another(track: Track) -> bool:
        place = track.focus[1]
        if place.wait == "polled-barrier":
            # Such a barrier can span the grid, so whoever runs elsewhere may be the one who is late.
            return any(loops - {place.loop_start} for loops in loops_running.values())
        others = loops_running.get(id(track.resident.cluster), set())
        # A neighbour in the same loop has passed the barrier, so this wave has too.
        return (
            place.wait != "convergence"
            and not track.moved
            and bool(others)
            and place.loop_start not in others
        )

    return [
        track
        for track, stance in zip(tracks, stances, strict=True)
        if stance == "running" or (stance == "maybe-parked" and not waits_for_another(track))
    ]


def _spot(track: Track) -> str:
    place = track.focus[1]
    return place.loop_start if place.loop_start and not place.loop_has_barrier else place.label


def _rarest_first(tracks: list[Track]) -> list[Track]:
    spots = [_spot(track) for track in tracks]
    crowd = Counter(spots)
    return [track for _, track in sorted(zip(spots, tracks, strict=True), key=lambda pair: crowd[pair[0]])]


def _minority(tracks: list[Track]) -> list[Track]:
    """Those away from a place that holds most of the waves; nobody if there is no such place."""
    crowd = Counter(map(_spot, tracks)).most_common(1)
    if not crowd or crowd[0][1] * 2 <= len(tracks):
        return []
    return _rarest_first([track for track in tracks if _spot(track) != crowd[0][0]])

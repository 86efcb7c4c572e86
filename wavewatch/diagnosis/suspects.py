"""Finds the waves that hold the others up.

The first rule that names somebody decides, and waves at rare places come first:
1. Waves with an exception.
2. Waves that are not parked at a barrier. One that polls a barrier in memory counts as parked while
   another runs elsewhere. Of a wave that has split, the lanes that loop are named.
3. Where all are at barriers: those that the driver (from 590) does not call held, then those that have
   split or move, then those at another barrier than most of their cluster.
4. Where the code is unread: those not known to be at a barrier, those that move, or else the minority.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from wavewatch.diagnosis.tracks import Track

NOT_PARKED = "it is not parked at a barrier"
MOVES_AT_BARRIER = "all waves are at barriers, and this one moves or has split"
MOVING = "waves at its place move while the rest do not; the code could not be read"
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
    unread = [track for track in tracks if track.run_state == "unknown"]
    if unread:
        return _without_code(unread, others=len(tracks) - len(unread))
    # The code says that all are at barriers. A driver that names the waves it holds knows better.
    free = [track for track in tracks if not track.wave.held_by]
    if 0 < len(free) < len(tracks):
        return Suspicion(_rarest_first(free), NOT_PARKED)
    moved_or_split = [track for track in tracks if track.moved or len(track.places) > 1]
    split = [track for track in moved_or_split if len(track.places) > 1]
    for chosen in (split, moved_or_split):
        if chosen and (len(chosen) < len(tracks) or len(tracks) == 1):
            return Suspicion(_rarest_first(chosen), MOVES_AT_BARRIER)
    return Suspicion(_odd_in_clusters(tracks) or _minority(tracks), MINORITY)


def _without_code(unread: list[Track], others: int) -> Suspicion:
    """`others` are known to be at a barrier."""
    if others >= len(unread):
        return Suspicion(_rarest_first(unread), NOT_PARKED)
    # A wave at a barrier never moves. One that spins may be caught twice at one PC, but not all of them are.
    moving_labels = {p.label for track in unread if track.moved for p in track.places + track.earlier_places}
    moving = [track for track in unread if place_key(track) in moving_labels]
    if 0 < len(moving) < len(unread):
        return Suspicion(_rarest_first(moving), MOVING)
    # Where all move, which PC is the rare one is chance.
    minority = [] if moving else _minority(unread)
    if others and not minority:
        return Suspicion(_rarest_first(unread), NOT_PARKED)
    return Suspicion(minority, MINORITY)


def _unparked(tracks: list[Track]) -> list[Track]:
    run_states = [track.run_state for track in tracks]
    loops_running: dict[int, set[str | None]] = defaultdict(set)
    for track, run_state in zip(tracks, run_states, strict=True):
        if run_state == "running":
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
        for track, run_state in zip(tracks, run_states, strict=True)
        if run_state == "running" or (run_state == "maybe-parked" and not waits_for_another(track))
    ]


def place_key(track: Track) -> str:
    """Equal for waves in one loop, wherever in it they were caught."""
    place = track.focus[1]
    if place.loop_start and not place.loop_has_barrier:
        return place.loop_start
    # Waves stop just past their barrier, where two barriers can share a line.
    return place.pc if place.pc and place.wait == "barrier" else place.label


def _rarest_first(tracks: list[Track]) -> list[Track]:
    place_keys = [place_key(track) for track in tracks]
    counts = Counter(place_keys)
    return [
        track for _, track in sorted(zip(place_keys, tracks, strict=True), key=lambda pair: counts[pair[0]])
    ]


def _odd_in_clusters(tracks: list[Track]) -> list[Track]:
    """Waves wait only for their own cluster, so one that differs there counts for more than in the grid."""
    clusters: dict[int, list[Track]] = defaultdict(list)
    for track in tracks:
        clusters[id(track.resident.cluster)].append(track)
    return _rarest_first([track for members in clusters.values() for track in _minority(members)])


def _minority(tracks: list[Track]) -> list[Track]:
    """Those away from a place that holds most of the waves; nobody if there is no such place."""
    counts = Counter(map(place_key, tracks)).most_common(1)
    if not counts or counts[0][1] * 2 <= len(tracks):
        return []
    return _rarest_first([track for track in tracks if place_key(track) != counts[0][0]])

"""The sentence for a dispatch."""

from wavewatch.diagnosis.suspects import MINORITY, MOVING, Suspicion, place_key
from wavewatch.diagnosis.tracks import Track
from wavewatch.diagnosis.wording import capitalised, count, lane_numbers, ranges, short_name
from wavewatch.model.common import triple_text
from wavewatch.model.verdicts import Verdict
from wavewatch.model.waves import Dispatch, Resident

_MOST_NAMED_PLACES = 3
_WAITS = {
    "barrier": "at a barrier",
    "cluster-barrier": "at the cluster barrier",
    "polled-barrier": "polling a barrier",
    "convergence": "waiting for its own lanes",
}


def wave_state(track: Track, suspect: bool) -> str:
    place = track.focus[1]
    if track.wave.exception:
        return "faulted"
    wait = track.wave.held_by or place.wait
    if wait and (wait == "polled-barrier" or not suspect or track.run_state == "parked"):
        return _WAITS[wait]
    return place.loop or ("running" if place.code_read else "resident")


def wave_name(resident: Resident) -> str:
    _, cluster, workgroup, wave = resident
    if workgroup.coordinate is None or wave.number is None:
        return "a wave of an unknown workgroup" if wave.slot is None else f"the wave with id {wave.slot}"
    name = f"wave {wave.number} of workgroup {triple_text(workgroup.coordinate)}"
    return name + (f" in cluster {triple_text(cluster.coordinate)}" if cluster.coordinate else "")


def describe_dispatch(
    dispatch: Dispatch,
    verdict: Verdict,
    tracks: list[Track],
    suspicion: Suspicion,
    evidence: str,
    cut: bool = False,
) -> str:
    kernel = short_name(dispatch.kernel)
    if verdict == "working":
        return f"The kernel {kernel} is working: {evidence}."
    if not suspicion.tracks:
        if verdict == "faulted":
            return f"The kernel {kernel} has faulted: {evidence}."
        clause = _no_suspect_clause(kernel, tracks, cut)
    else:
        clause = capitalised(_suspect_clause(kernel, verdict, tracks, suspicion))
    if verdict == "waiting":
        return f"The collective {kernel} waits for a peer. {clause}."
    if verdict == "polling":
        return f"{clause}. That is a hang, or a healthy kernel that waits for work."
    if verdict == "unknown":
        look = "Two whole snapshots" if cut else "A second snapshot"
        return f"{clause}. {look} would show whether it advances."
    return f"{clause}."


def _no_suspect_clause(kernel: str, tracks: list[Track], cut: bool) -> str:
    waves = count(len(tracks), "wave")
    kernel += " that the file shows" if cut and tracks else ""
    labels = list(dict.fromkeys(track.focus[1].label for track in tracks))
    if not tracks or len(labels) > _MOST_NAMED_PLACES:
        return f"No wave stands out among {waves} of {kernel}"
    subject = (
        f"{'Both waves' if len(tracks) == 2 else f'All {waves}'} of {kernel}"
        if tracks[1:]
        else f"The only wave of {kernel}"
    )
    if all(track.run_state == "parked" for track in tracks):
        several = len(set(map(place_key, tracks))) > 1
        barriers = "different barriers" if several else "a barrier"
        where = f"{_wait(len(tracks))} at {barriers}, at {' and '.join(labels)}"
        return f"{subject} {where}" + ("" if several or cut else ", and no other wave is left to arrive")
    return f"{subject} {'are' if tracks[1:] else 'is'} at {' and '.join(labels)}"


def _suspect_clause(kernel: str, verdict: Verdict, tracks: list[Track], suspicion: Suspicion) -> str:
    first = suspicion.tracks[0]
    mask, place = first.focus
    lanes = lane_numbers(mask)
    subject, plural = wave_name(first.resident), False
    if lanes and (len(first.places) > 1 or (first.wave.exception and len(lanes) == 1)):
        subject, plural = (
            f"{'lanes' if len(lanes) > 1 else 'lane'} {ranges(lanes)} of {subject}",
            len(lanes) > 1,
        )
    here = place_key(first)
    alike = [track for track in suspicion.tracks[1:] if place_key(track) == here]
    if alike:
        subject, plural = f"{subject} and {count(len(alike), 'more wave')}", True
    where = f"at {place.label} in {short_name(place.source.function) if place.source.function else kernel}"
    if first.wave.exception:
        return f"{subject} faulted {where}: {first.wave.exception}"
    if suspicion.reason == MINORITY and first.run_state == "parked":
        verb = f"{_wait(1 + plural)} {wave_state(first, suspect=False)}"
    elif place.loop == "polling" and verdict != "unknown":
        verb = "spin" if verdict == "stuck" else "poll"
        verb += "" if plural else "s"
    else:
        verb = "are" if plural else "is"
    clause = f"{subject} {verb} {where}{_victims([first, *alike], tracks, suspicion)}"
    if rest := len(suspicion.tracks) - 1 - len(alike):
        clause += f"; {count(rest, 'more suspect')} {'is' if rest == 1 else 'are'} elsewhere"
    return clause


def _victims(named: list[Track], tracks: list[Track], suspicion: Suspicion) -> str:
    first, alone = named[0], len(named) == 1
    if suspicion.reason in (MINORITY, MOVING):
        others = len(tracks) - len(suspicion.tracks)
        return f", apart from the other {count(others, 'wave') if others > 1 else 'wave'}"
    suspects = set(map(id, suspicion.tracks))
    waiting = [track for track in tracks if id(track) not in suspects and track.run_state != "unknown"]
    # Only a barrier in memory reaches beyond a cluster, and with it all who wait for its waiters.
    reached = {id(track.resident.cluster) for track in named}
    blamed = {id(track.resident.cluster) for track in suspicion.tracks}
    polling = {id(track.resident.cluster) for track in waiting if track.focus[1].wait == "polled-barrier"}
    reached |= polling - blamed
    waiting = [track for track in waiting if id(track.resident.cluster) in reached]
    if not waiting:
        held = sum(group.mask.bit_count() for group in first.wave.lanes) - first.focus[0].bit_count()
        return f", and {count(held, 'other lane')} of its wave {_wait(held)} for it" if held and alone else ""
    home = "cluster" if first.resident.cluster.coordinate else "workgroup"
    scope = f" of its {home}" if alone and len(reached) == 1 else ""
    return f", and {count(len(waiting), 'wave')}{scope} {_wait(len(waiting))} for {'it' if alone else 'them'}"


def _wait(number: int) -> str:
    return "waits" if number == 1 else "wait"

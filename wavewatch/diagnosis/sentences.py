"""The sentence for a dispatch."""

from wavewatch.diagnosis.suspects import MINORITY, Suspicion
from wavewatch.diagnosis.tracks import Track
from wavewatch.diagnosis.wording import capitalised, count, lane_numbers, ranges, short_name
from wavewatch.model.common import triple_text
from wavewatch.model.verdicts import Verdict
from wavewatch.model.waves import Dispatch, Resident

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
    if wait and (wait == "polled-barrier" or not suspect or track.stance == "parked"):
        return _WAITS[wait]
    return place.loop or ("running" if place.code_read else "resident")


def wave_name(resident: Resident) -> str:
    _, cluster, workgroup, wave = resident
    if workgroup.coordinate is None or wave.number is None:
        return "a wave of an unknown workgroup" if wave.slot is None else f"the wave with id {wave.slot}"
    name = f"wave {wave.number} of workgroup {triple_text(workgroup.coordinate)}"
    return name + (f" in cluster {triple_text(cluster.coordinate)}" if cluster.coordinate else "")


def describe_dispatch(
    dispatch: Dispatch, verdict: Verdict, tracks: list[Track], suspicion: Suspicion, evidence: str
) -> str:
    kernel = short_name(dispatch.kernel)
    if verdict == "working":
        return f"The kernel {kernel} is working: {evidence}."
    if not suspicion.tracks:
        if verdict == "faulted":
            return f"The kernel {kernel} has faulted: {evidence}."
        clause = f"No wave stands out among {count(len(tracks), 'wave')} of {kernel}"
    else:
        clause = capitalised(_suspect_clause(kernel, verdict, tracks, suspicion))
    if verdict == "waiting":
        return f"The collective {kernel} waits for a peer. {clause}."
    if verdict == "polling":
        return f"{clause}. That is a hang, or a healthy kernel that waits for work."
    return (
        f"{clause}. A second look would show whether it advances." if verdict == "unknown" else f"{clause}."
    )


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
    alike = sum(track.focus[1].label == place.label for track in suspicion.tracks[1:])
    if alike:
        subject, plural = f"{subject} and {count(alike, 'more wave')}", True
    where = f"at {place.label} in {short_name(place.source.function) if place.source.function else kernel}"
    if first.wave.exception:
        return f"{subject} faulted {where}: {first.wave.exception}"
    if place.loop == "polling" and verdict != "unknown":
        verb = "spin" if verdict == "stuck" else "poll"
        verb += "" if plural else "s"
    else:
        verb = "are" if plural else "is"
    return f"{subject} {verb} {where}{_victims(first, tracks, suspicion, alone=not alike)}"


def _victims(first: Track, tracks: list[Track], suspicion: Suspicion, alone: bool) -> str:
    if suspicion.reason == MINORITY:
        return f", apart from the other {count(len(tracks) - len(suspicion.tracks), 'wave')}"
    suspects, cluster = set(map(id, suspicion.tracks)), first.resident.cluster
    waiting = [track for track in tracks if id(track) not in suspects and track.stance != "unknown"]
    if alone:
        waiting = [track for track in waiting if track.resident.cluster is cluster]
    if not waiting:
        held = sum(group.mask.bit_count() for group in first.wave.lanes) - first.focus[0].bit_count()
        return f", and {count(held, 'other lane')} of its wave {_wait(held)} for it" if held and alone else ""
    scope = f" of its {'cluster' if cluster.coordinate else 'workgroup'}" if alone else ""
    return f", and {count(len(waiting), 'wave')}{scope} {_wait(len(waiting))} for {'it' if alone else 'them'}"


def _wait(number: int) -> str:
    return "waits" if number == 1 else "wait"

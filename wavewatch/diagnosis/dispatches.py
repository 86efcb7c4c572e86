"""Judges one dispatch, by the first rule that fits."""

from collections import Counter
from collections.abc import Sequence

from wavewatch.diagnosis.changes import find_change
from wavewatch.diagnosis.collectives import find_collective
from wavewatch.diagnosis.sentences import describe_dispatch, wave_state
from wavewatch.diagnosis.suspects import Suspicion, find_suspects, place_key
from wavewatch.diagnosis.tracks import Track, find_dispatch, follow
from wavewatch.diagnosis.wording import count, lane_numbers, short_name
from wavewatch.model.verdicts import DispatchDiagnosis, PlaceCount, Suspect, Verdict
from wavewatch.model.waves import Device, Dispatch, Look

MOST_SUSPECTS = 256
MOST_PLACES = 32


class DispatchCase:
    """A dispatch as the latest look that holds it shows it, with the look before that."""

    def __init__(self, looks: Sequence[Look], dispatch: Dispatch) -> None:
        index = max(i for i, look in enumerate(looks) if find_dispatch(look, dispatch))
        self.looks, self.look = looks, looks[index]
        self.dispatch = find_dispatch(self.look, dispatch) or dispatch
        self.earlier_look = looks[index - 1] if index else None
        self.device = self.look.devices[self.dispatch.device] if self.look.devices else Device()
        self.cut = any(look.cut for look in looks[-2:])
        self.tracks = follow(self.look, self.dispatch, self.earlier_look)

    def suspicion(self, verdict: Verdict) -> Suspicion:
        unblamed = verdict == "faulted" and not any(track.wave.exception for track in self.tracks)
        return Suspicion([], "") if verdict == "working" or unblamed else find_suspects(self.tracks)

    def judge(self, collectives: Sequence[str], counters_busy: bool) -> DispatchDiagnosis:
        verdict, evidence = self._verdict(collectives, counters_busy)
        suspicion, dispatch = self.suspicion(verdict), self.dispatch
        return DispatchDiagnosis(
            id=dispatch.id,
            kernel=dispatch.kernel,
            verdict=verdict,
            summary=describe_dispatch(dispatch, verdict, self.tracks, suspicion, evidence[0], self.cut),
            evidence=evidence,
            wave_count=len(self.tracks),
            gpu=" at ".join(filter(None, (self.device.name, self.device.pci_address))) or None,
            grid_size=dispatch.grid_size,
            cluster_size=dispatch.cluster_size,
            workgroup_size=dispatch.workgroup_size,
            suspect_count=len(suspicion.tracks),
            suspects=tuple(self._suspect(t, suspicion.reason) for t in suspicion.tracks[:MOST_SUSPECTS]),
            places=self._places(suspicion),
        )

    def _verdict(self, collectives: Sequence[str], counters_busy: bool) -> tuple[Verdict, tuple[str, ...]]:
        exceptions = Counter(track.wave.exception for track in self.tracks if track.wave.exception)
        faults = (
            *(f"{name} in {count(n, 'wave')}" for name, n in exceptions.items()),
            *self.device.exceptions,
        )
        if faults:
            return "faulted", faults
        if self.look.waves_unseen and not self.tracks:
            return "unknown", (f"its waves cannot be read: {self.look.waves_unseen}",)
        if len(self.looks) < 2:
            return "unknown", ("there is only one snapshot, and progress shows only between two",)
        if change := find_change(self.looks[-2], self.looks[-1], self.dispatch):
            return ("working" if change.certain else "unknown"), (change.text,)
        if counters_busy:
            return "working", ("the GPU's counters show work",)
        compared = [track for track in self.tracks if track.wave.changed_registers is not None]
        changed = [track for track in compared if track.wave.changed_registers]
        if computing := sum(track.computes for track in changed):
            return "working", (
                f"registers changed in {count(computing, 'wave')}, in a loop that only computes",
            )
        waves = count(len(self.tracks), "wave") if self.tracks[1:] else "wave"
        evidence: tuple[str, ...] = (f"the same {waves} in both snapshots", _registers(compared, changed))
        if self.cut:
            evidence += ("a snapshot is cut, and progress may lie in the part that is missing",)
        places = {id(place): place for track in self.tracks for place in track.places}
        functions = {frame.function for place in places.values() for frame in place.frames}
        if collective := find_collective(
            [self.dispatch.kernel, *sorted(filter(None, functions))], collectives
        ):
            return "waiting", (
                f"the collective {short_name(collective)} waits for a peer by design",
                *evidence,
            )
        return "stuck" if self._unchanged(compared, changed) else "polling", evidence

    def _unchanged(self, compared: list[Track], changed: list[Track]) -> bool:
        """A backend may read the registers of a sample only. That counts if it holds a suspect, or else a
        wave from every place."""
        if changed or not compared or self.cut:
            return False
        if len(compared) == len(self.tracks):
            return True
        if suspects := find_suspects(self.tracks).tracks:
            return any(track.wave.changed_registers is not None for track in suspects)
        return set(map(place_key, compared)) == set(map(place_key, self.tracks))

    def _suspect(self, track: Track, reason: str) -> Suspect:
        (mask, place), (_, cluster, workgroup, wave) = track.focus, track.resident
        return Suspect(
            cluster=cluster.coordinate,
            workgroup=workgroup.coordinate,
            wave=wave.number,
            slot=wave.slot,
            workgroup_in_cluster=self.dispatch.coordinate_in_cluster(cluster, workgroup),
            lanes=lane_numbers(mask),
            pc=place.pc,
            function=place.source.function,
            file=place.source.file,
            line=place.source.line,
            call_stack=place.frames,
            reason=wave.exception or reason,
        )

    def _places(self, suspicion: Suspicion) -> tuple[PlaceCount, ...]:
        suspects = set(map(id, suspicion.tracks))
        groups: dict[tuple[bool, str, str], list[Track]] = {}
        for track in self.tracks:
            suspect = id(track) in suspects
            groups.setdefault((not suspect, track.focus[1].label, wave_state(track, suspect)), []).append(
                track
            )
        ordered = sorted(groups.items(), key=lambda item: (item[0][0], -len(item[1])))
        return tuple(
            PlaceCount(
                label=label,
                function=tracks[0].focus[1].source.function,
                wave_count=len(tracks),
                state=state,
                call_stack=tracks[0].focus[1].frames,
            )
            for (_, label, state), tracks in ordered[:MOST_PLACES]
        )


def _registers(compared: list[Track], changed: list[Track]) -> str:
    if not compared:
        return "their registers could not be read"
    if not changed:
        return (
            f"no register changed in the {count(len(compared), 'wave') if compared[1:] else 'wave'} compared"
        )
    most = max(track.wave.changed_registers or 0 for track in changed)
    waves = count(len(changed), "wave")
    return f"up to {count(most, 'register')} changed in {waves}, in no loop that only computes"

"""Remembers how long each process has stood still, and which ones have been seen to work."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from wavewatch.model.processes import Process
from wavewatch.model.pulse import Activity, GpuReading, GpuUse

_UNSEEN = ("unknown", "unresponsive", "lost")
_Key = tuple[str, str | None, str]


@dataclass
class _History:
    use: GpuUse
    lively_intervals: int = 0


class Tracker:
    def __init__(self) -> None:
        self._histories: dict[_Key, _History] = {}
        self._worked: set[str] = set()
        self._unit_stalls: dict[tuple[str, str | None], float] = {}

    def has_worked(self, process: Process) -> bool:
        return process.key in self._worked

    def advance(
        self,
        readings: Sequence[GpuReading],
        processes: Mapping[int, Process],
        elapsed: float,
        disturbed: Collection[str] = (),
    ) -> list[GpuReading]:
        """`disturbed` names the GPUs that a capture paused: that gap is no sign of progress."""
        before, self._histories = self._histories, {}
        result = []
        for reading in readings:
            paused = reading.pci_address in disturbed
            uses = tuple(
                self._advance_use(reading, use, processes, before, elapsed, paused) for use in reading.uses
            )
            stalled = max((self._advance_unit(reading, elapsed, paused), *(use.stalled_s for use in uses)))
            activity = "stalled" if paused and stalled else reading.activity
            evidence = reading.evidence if activity == reading.activity else "paused by a capture"
            result.append(
                replace(reading, uses=uses, stalled_s=stalled, activity=activity, evidence=evidence)
            )
        self._worked &= {process.key for process in processes.values()}
        return result

    def _advance_unit(self, reading: GpuReading, elapsed: float, paused: bool) -> float:
        """Counts even where the driver names no process."""
        unit = (reading.pci_address, reading.partition)
        if any(use.activity in (None, "stalled") and use.busy is not False for use in reading.uses):
            self._unit_stalls[unit] = 0  # the stall is its processes', and ends with them
            return 0
        stalled = self._unit_stalls.get(unit, 0)
        if reading.activity == "stalled" or (paused and stalled and reading.activity != "working"):
            stalled = round(stalled + elapsed, 3)
        elif reading.activity not in _UNSEEN:
            stalled = 0
        self._unit_stalls[unit] = stalled
        return stalled

    def _advance_use(
        self,
        reading: GpuReading,
        use: GpuUse,
        processes: Mapping[int, Process],
        before: dict[_Key, _History],
        elapsed: float,
        paused: bool,
    ) -> GpuUse:
        process = processes[use.pid]
        key = (reading.pci_address, reading.partition, process.key)
        activity, past = _activity_of(use, reading), before.get(key)
        if past is None:
            # It came during the interval, so the counters may describe its predecessor.
            self._histories[key] = _History(replace(use, activity=activity))
            return self._histories[key].use
        if paused and past.use.stalled_s and activity != "working":
            activity = "stalled"
        stalled, idle = past.use.stalled_s, past.use.idle_s
        if activity not in _UNSEEN:
            stalled = round(stalled + elapsed, 3) if activity == "stalled" else 0
            idle = round(idle + elapsed, 3) if activity == "idle" else 0
        own_work = activity in ("working", "kernels-end") and _is_its_own(use, reading, processes)
        lively = past.lively_intervals + 1 if own_work else 0
        # A persistent kernel's start leaves one gap too, so gaps count only when they go on.
        if lively >= (1 if activity == "working" else 3):
            self._worked.add(process.key)
        self._histories[key] = _History(
            replace(use, activity=activity, stalled_s=stalled, idle_s=idle), lively
        )
        return self._histories[key].use


def _activity_of(use: GpuUse, reading: GpuReading) -> Activity:
    if reading.activity in ("unresponsive", "lost"):
        return reading.activity
    if use.activity:
        return use.activity
    return "idle" if use.busy is False or reading.activity == "asleep" else reading.activity


def _is_its_own(use: GpuUse, reading: GpuReading, processes: Mapping[int, Process]) -> bool:
    """Counters cover the whole GPU, so a neighbour's work must not vouch for a persistent kernel."""
    if use.activity:
        return True
    process = processes[use.pid]
    others = (processes[each.pid] for each in reading.uses if each.pid != use.pid and each.busy is not False)
    return all(
        (process.job and process.job == other.job)
        or (process.workload and process.workload == other.workload)
        for other in others
    )

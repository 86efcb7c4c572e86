"""The stops of a process in a transcript, and which of them can be compared."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from wavewatch.formats.amd.snapshot import MOST_SNAPSHOTS, Snapshot, name_kernels

_TABLES_BY_DEPTH = ("ag", "qu", "dispa", "th")  # as their commands can be shortened
_UNLISTED = "the transcript lists no threads; add the output of `info threads`"
_PARTLY_LISTED = "the list of threads shows none, and may not be whole; add the output of `info dispatches`"


@dataclass
class Stop:
    session: int  # the debugger's ids hold within one
    snapshot: Snapshot = field(default_factory=Snapshot)
    listed: set[tuple[str, str]] = field(default_factory=set)  # tables, with their command's arguments
    partial: bool = False  # its list of threads is abridged, or nothing shows that it ends

    @property
    def tables(self) -> set[str]:
        return {kind for kind, _ in self.listed}

    @property
    def depth(self) -> int:
        """How much was listed: from 0 for nothing to 4 for the threads, or for a wave that faulted."""
        faulted = any(wave.exception for wave in self.snapshot.waves.values())
        tables = self.tables | ({"th"} if faulted else set())
        return max((depth for depth, kind in enumerate(_TABLES_BY_DEPTH, 1) if kind in tables), default=0)


def into_snapshots(
    stops: list[Stop], pids: Mapping[int, int], host_names: Collection[str | None]
) -> list[Snapshot]:
    """Only the fullest stops: one at which less was listed would seem to show that the rest had ended."""
    depth = max(stop.depth for stop in stops)
    kept = [stop for stop in stops if stop.depth == depth and (depth or stop.snapshot.waves)]
    kept = kept[-MOST_SNAPSHOTS:] if depth > 1 else (kept or stops)[-1:]
    known = _by_session(stops)
    for stop in kept:
        snapshot, session = stop.snapshot, known[stop.session]
        snapshot.pid, snapshot.code = pids.get(stop.session), session.code
        snapshot.agents, snapshot.qids = session.agents, session.qids
        for ids, wave in snapshot.waves.items():
            if ids[:3] in session.dispatches:
                snapshot.dispatches.setdefault(ids[:3], session.dispatches[ids[:3]])
            if wave.thread_name in host_names:  # older builds name waves after the program
                wave.thread_name = None
        snapshot.waves_unseen = _why_unseen(stop)
    snapshots = [stop.snapshot for stop in kept]
    name_kernels(snapshots)
    return snapshots


def _why_unseen(stop: Stop) -> str | None:
    snapshot = stop.snapshot
    if snapshot.waves or ("dispa" in stop.tables and not snapshot.dispatches):
        return None
    if "th" not in stop.tables:
        return _UNLISTED
    return _PARTLY_LISTED if snapshot.dispatches or stop.partial or ("th", "") not in stop.listed else None


def _by_session(stops: list[Stop]) -> dict[int, Snapshot]:
    """What is listed at one stop holds at the others of its session."""
    known = {stop.session: Snapshot() for stop in stops}
    for stop in stops:
        merged = known[stop.session]
        merged.agents |= stop.snapshot.agents
        merged.dispatches |= stop.snapshot.dispatches
        merged.qids |= {ids: queue.qid for ids, queue in stop.snapshot.queues.items()}
        merged.code.add((op.address, op.text) for op in sorted(stop.snapshot.code.ops.values()))
    return known

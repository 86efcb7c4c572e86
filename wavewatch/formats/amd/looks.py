"""Makes a look of a snapshot: waves into workgroups, clusters and dispatches."""

from collections import defaultdict
from typing import NamedTuple

from wavewatch.formats.amd.rows import AgentRow, DispatchRow, Ids, QueueRow, WaveRow, decimal
from wavewatch.formats.amd.snapshot import Snapshot
from wavewatch.formats.errors import FormatError
from wavewatch.model.common import InvalidRecord, Triple
from wavewatch.model.places import Frame, Place
from wavewatch.model.queues import Queue
from wavewatch.model.waves import Cluster, Device, Dispatch, LaneGroup, Look, Wave, WaveKey, Workgroup


class Built(NamedTuple):
    look: Look
    rows: dict[WaveKey, WaveRow]


def build(snapshot: Snapshot) -> Built:
    try:
        return _Builder(snapshot).build()
    except InvalidRecord as error:
        raise FormatError(f"the debugger's listings contradict each other: {error}") from error


class _Builder:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._places: list[Place] = []
        self._place_numbers: dict[tuple[int | None, tuple[Frame, ...]], int] = {}
        self._rows: dict[int, WaveRow] = {}

    def build(self) -> Built:
        snapshot = self._snapshot
        groups = snapshot.by_dispatch()
        names = [*snapshot.agents, *(ids[0] for ids in groups), *("?" for _ in snapshot.exceptions)]
        devices = {name: number for number, name in enumerate(dict.fromkeys(names))}
        dispatches = tuple(self._dispatch(ids, waves, devices[ids[0]]) for ids, waves in groups.items())
        running = {ids[:2] for ids in groups}
        look = Look(
            vendor="amd",
            process=None if snapshot.pid is None else f"pid {snapshot.pid}",
            taken_at=snapshot.taken_at,
            devices=tuple(self._device(name) for name in devices),
            dispatches=dispatches,
            places=tuple(self._places),
            queues=tuple(self._queue(ids, row, ids in running) for ids, row in snapshot.queues.items()),
            waves_unseen=snapshot.waves_unseen,
            cut=snapshot.cut,
        )
        return Built(
            look, {each.key: self._rows[id(each.wave)] for d in dispatches for each in d.residents()}
        )

    def _device(self, name: str) -> Device:
        row = self._snapshot.agents.get(name, AgentRow())
        return Device(
            name=row.name,
            architecture=row.architecture,
            pci_address=row.pci_address,
            exceptions=self._snapshot.exceptions,
        )

    def _queue(self, ids: Ids, row: QueueRow, running: bool) -> Queue:
        return Queue(
            id=row.qid,
            kind=row.kind,
            pid=self._snapshot.pid,
            device=f"agent {ids[0]}",
            pending=None if row.read is None or row.write is None else row.write > row.read,
            started=running or None,
            read_index=None if row.read is None else str(row.read),
            write_index=None if row.write is None else str(row.write),
            ring_bytes=row.ring_bytes,
        )

    def _dispatch(self, ids: Ids, waves: list[WaveRow], device: int) -> Dispatch:
        row, queue = self._snapshot.dispatches.get(ids, DispatchRow()), self._snapshot.queues.get(ids[:2])
        clusters: dict[object, dict[Triple | None, list[WaveRow]]] = defaultdict(lambda: defaultdict(list))
        for wave in waves:
            # Waves of unknown position are not known to share anything, so each stands alone.
            cluster = (wave.cluster if wave.clustered else wave.workgroup) or wave.ids
            clusters[cluster][wave.workgroup].append(wave)
        return Dispatch(
            id=self._snapshot.dispatch_id(ids),
            kernel=row.kernel,
            device=device,
            queue=queue.qid if queue else None,
            grid_size=row.grid,
            cluster_size=row.cluster,
            workgroup_size=row.workgroup,
            clusters=tuple(self._cluster(row, list(each.values())) for each in clusters.values()),
        )

    def _cluster(self, dispatch: DispatchRow, workgroups: list[list[WaveRow]]) -> Cluster:
        outside_cluster_mode = dispatch.workgroup is not None and dispatch.cluster is None
        return Cluster(
            coordinate=None if outside_cluster_mode else workgroups[0][0].cluster,
            workgroups=tuple(
                Workgroup(coordinate=_in_grid(dispatch, waves[0]), waves=tuple(map(self._wave, waves)))
                for waves in workgroups
            ),
        )

    def _wave(self, row: WaveRow) -> Wave:
        code = self._snapshot.code
        place = self._place_numbers.setdefault((row.pc, row.frames), len(self._places))
        if place == len(self._places):
            self._places.append(code.place(row.pc, row.frames))
        op = None if row.pc is None else code.ops.get(row.pc)
        exception = row.exception or ("ASSERT_TRAP" if op and op.aborts else None)
        # EXEC says which lanes run now, not which live: it changes in every divergent loop.
        faulted = (row.active_mask or 0) if exception else 0
        wave = Wave(
            number=row.number,
            lanes=(LaneGroup(faulted, place),),
            active_mask=row.active_mask,
            slot=decimal(row.ids[3]),
            held_by="barrier" if row.in_barrier else None,
            exception=exception,
            faulted_mask=faulted,
        )
        self._rows[id(wave)] = row
        return wave


def _in_grid(dispatch: DispatchRow, wave: WaveRow) -> Triple | None:
    """In the cluster form, rocgdb gives a workgroup's position in its cluster."""
    if not wave.clustered:
        return wave.workgroup
    if wave.cluster is None or wave.workgroup is None or dispatch.workgroup is None:
        return None
    sizes = zip(dispatch.cluster or dispatch.workgroup, dispatch.workgroup, strict=True)
    shape = [whole // max(part, 1) for whole, part in sizes]
    x, y, z = (at * n + inside for at, n, inside in zip(wave.cluster, shape, wave.workgroup, strict=True))
    return x, y, z

"""Keeps each rank's last reading when it ends, since whole pulses expire within minutes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
from sqlalchemy import Connection

from wavewatch.app.core.database import execute_rows
from wavewatch.app.core.schema import Row
from wavewatch.app.jobs.ranks import precedence, state_of
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.nodes.stored_pulse import StoredPulse, process_key
from wavewatch.diagnosis.ended_runs import Gap, LastReading
from wavewatch.model.pulse import GpuReading, GpuUse

_KEEP = "WITH v(id, seen) AS ({rows}) UPDATE ranks SET last_seen = v.seen FROM v WHERE ranks.id = v.id"


def gap_before(last: StoredPulse, new: StoredPulse, listened_s: float) -> Gap | None:
    if last.boot not in new.by_boot():
        return "reboot"
    if not last.is_stale(new.at):
        return None
    # The time for which no server listened is no silence of the node.
    return "silent" if listened_s >= new.at - last.at - last.stale_after_s() else "outage"


def keep_last_readings(
    db: Connection, ended: Sequence[Row], pulses: Mapping[int, StoredPulse], gaps: Mapping[int, Gap | None]
) -> None:
    """`pulses` has each node's last one from before those ranks were gone, and `gaps` what followed it."""
    readings = {
        (node_id, key): reading
        for node_id in {row.node_id for row in ended} & pulses.keys()
        for stored in pulses[node_id].by_boot().values()
        for key, reading in _readings(stored, gaps[node_id])
    }
    rows = [
        (row.id, msgspec.json.encode(reading))
        for row in ended
        if (reading := readings.get((row.node_id, row.process_key)))
    ]
    execute_rows(db, _KEEP, ranks, ("id", "last_seen"), rows)


def _readings(stored: StoredPulse, gap: Gap | None) -> Iterator[tuple[str, LastReading]]:
    message = stored.message()
    by_pid: dict[int, list[tuple[GpuReading, GpuUse]]] = defaultdict(list)
    for gpu in message.pulse.gpus:
        for use in gpu.uses:
            by_pid[use.pid].append((gpu, use))
    for process in message.pulse.processes:
        reading = LastReading(at=stored.at, state="unknown", gap=gap)
        if uses := sorted(by_pid[process.pid], key=precedence):
            use, gpus = uses[0][1], tuple(dict.fromkeys(gpu.pci_address for gpu, _ in uses))
            reading = replace(reading, state=state_of(use), still_s=use.stalled_s or use.idle_s, gpus=gpus)
        yield process_key(message.boot, process), reading

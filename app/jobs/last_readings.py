"""Keeps each rank's last reading when it ends, since whole pulses expire within minutes."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from sqlalchemy import Connection

from wavewatch.app.core.database import execute_rows
from wavewatch.app.core.schema import Row
from wavewatch.app.jobs.running_ranks import precedence, running_processes, state_of
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.diagnosis.ended_runs import Gap, LastReading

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
        for key, reading in _readings(pulses[node_id], gaps[node_id])
    }
    rows = [
        (row.id, msgspec.json.encode(reading))
        for row in ended
        if (reading := readings.get((row.node_id, row.process_key)))
    ]
    execute_rows(db, _KEEP, ranks, ("id", "last_seen"), rows)


def _readings(latest: StoredPulse, gap: Gap | None) -> Iterator[tuple[str, LastReading]]:
    for key, seen in running_processes(latest).items():
        if uses := sorted(seen.uses, key=precedence):
            use, gpus = uses[0][1], tuple(dict.fromkeys(gpu.pci_address for gpu, _ in uses))
            still_s = use.stalled_s or use.idle_s
            yield (
                key,
                LastReading(at=seen.stored.at, state=state_of(use), still_s=still_s, gpus=gpus, gap=gap),
            )
        else:
            yield key, LastReading(at=seen.stored.at, state="unknown", gap=gap)

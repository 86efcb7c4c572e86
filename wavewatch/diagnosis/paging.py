"""Whether a job that stands still is worth waking somebody for."""

from collections.abc import Sequence
from typing import NamedTuple

from wavewatch.diagnosis.timings import Timings
from wavewatch.diagnosis.wording import duration
from wavewatch.model.jobs import JobJudgement, Rank

_HEAVY_IO_BYTES_PER_S = 5e6
_AFTER_IO_S = 60  # a checkpoint is written in bursts, and the job needs a moment to start again
_AS_LONG = 1.2  # no two pauses of one job are quite equal
SERVICE = "a service's ranks wait between requests"
CHECKPOINT = "a rank reads or writes heavily, as for a checkpoint"


class Paging(NamedTuple):
    page: bool
    held: str | None = None  # why not, where more than time holds it back


class Past(NamedTuple):
    longest_pause_s: float = 0  # that this workload has stood still before, and gone on
    heavy_io_ago_s: float | None = None


def has_heavy_io(ranks: Sequence[Rank]) -> bool:
    movers = (rank for rank in ranks if rank.state in ("idle", "working"))
    return any((rank.process.io_bytes_per_s or 0) >= _HEAVY_IO_BYTES_PER_S for rank in movers)


def decide(judgement: JobJudgement, ranks: Sequence[Rank], past: Past, timings: Timings) -> Paging:
    verdict, still_s = judgement.verdict, judgement.still_s
    if verdict in ("faulted", "stuck"):
        return Paging(True)
    # A service of one rank has no peer to wait for, so its stall is a hang like any other.
    may_wait = verdict in ("waiting", "idle") or len(ranks) > 1
    if may_wait and any(rank.process.profile == "service" for rank in ranks):
        return Paging(False, SERVICE)
    saving = has_heavy_io(ranks) or (past.heavy_io_ago_s is not None and past.heavy_io_ago_s < _AFTER_IO_S)
    if saving and still_s < timings.checkpoint_hold_s:
        return Paging(False, CHECKPOINT)
    due_s = timings.idle_page_after_s if verdict == "idle" else timings.page_after_s
    if due_s <= still_s <= past.longest_pause_s * _AS_LONG:
        return Paging(
            False, f"this workload has stood still for {duration(past.longest_pause_s)} before, and went on"
        )
    return Paging(still_s >= due_s)

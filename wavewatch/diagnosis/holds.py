"""When a hung job alerts, and what holds its alert back."""

from collections.abc import Sequence

from wavewatch.diagnosis.timings import ABORT_S, Timings
from wavewatch.diagnosis.views import JobView
from wavewatch.diagnosis.wording import duration
from wavewatch.model.jobs import JobJudgement, Rank

_HEAVY_IO_BYTES_PER_S = 5e6
AFTER_IO_S = 60  # a checkpoint is written in bursts, and the job needs a moment to start again
_AS_LONG = 1.2  # no two pauses of one job are quite equal
_BEFORE_ABORT_S = 60  # time to look at the hang while it is still there
SERVICE = "a service's ranks wait between requests"
LONE = "a job of one process that waits on its host is only a warning"
CHECKPOINT = "a rank reads or writes heavily, as for a checkpoint"


def has_heavy_io(ranks: Sequence[Rank]) -> bool:
    movers = (rank for rank in ranks if rank.state in ("idle", "working"))
    return any((rank.process.io_bytes_per_s or 0) >= _HEAVY_IO_BYTES_PER_S for rank in movers)


def alert_after_s(verdict: str, urgency: str, timings: Timings) -> float:
    if verdict in ("faulted", "stuck") or urgency == "certain":
        return timings.stuck_page_after_s
    usual_s = (
        timings.idle_page_after_s if verdict == "idle" and urgency != "starting" else timings.page_after_s
    )
    return min(usual_s, timings.blocked_page_after_s) if urgency == "blocked" else usual_s


def reason_to_hold(view: JobView, judged: JobJudgement, urgency: str) -> str | None:
    ranks, verdict = view.ranks, judged.verdict
    if verdict in ("faulted", "stuck") or urgency == "certain":
        return None
    if verdict == "idle" and len(ranks) == 1 and (ranks[0].process.world_size or 1) == 1:
        return LONE
    # A service of one rank has no peer to wait for, so its stall is a hang like any other.
    may_wait = verdict in ("waiting", "idle") or len(ranks) > 1
    if urgency == "resting" or (may_wait and any(rank.process.profile == "service" for rank in ranks)):
        return SERVICE
    io_ago_s = view.previous.progress_ago_s if view.previous else None
    saving = has_heavy_io(ranks) or (io_ago_s is not None and io_ago_s < AFTER_IO_S)
    if saving and judged.still_s < view.timings.checkpoint_hold_s:
        return CHECKPOINT
    # Only a pause of the same kind counts. A stall that outlasted the abort shows a longer timeout.
    pause_s = view.history.longest_idle_s if verdict == "idle" else view.history.longest_stall_s
    until_s = pause_s * _AS_LONG
    if verdict != "idle" and pause_s < ABORT_S:
        until_s = min(until_s, ABORT_S - _BEFORE_ABORT_S)
    if alert_after_s(verdict, urgency, view.timings) <= judged.still_s <= until_s:
        return f"this workload has paused for {duration(pause_s)} before, and went on"
    return None

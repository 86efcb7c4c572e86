"""What one sweep changes in one job's row of `job_times`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.app.jobs.tables import TIME_KINDS
from wavewatch.app.jobs.times import RunState, unpack_pauses, unpack_state
from wavewatch.app.nodes.job_shares import JobShare, added
from wavewatch.diagnosis.pace import Sample, Track, advance
from wavewatch.diagnosis.time_spent import HELD_AFTER_S, PAUSED, GpuCounts, Hang, book, book_end
from wavewatch.model.causes import Cause

Values = dict[str, object]
_LONGEST_STEP_S = 300  # beyond this no server ran, and nothing is known
_PAUSED_AFTER_S = 30
_NO_SHARE = JobShare("")


class NodeShare(NamedTuple):
    share: JobShare
    at: float  # of its pulse
    stale: bool


def stepped(
    context: Context, job: Row, row: Row, shares: Sequence[NodeShare], open_: Sequence[IncidentRecord]
) -> tuple[Values, Track, Track]:
    """Also its track, before and after."""
    state, now, ended = unpack_state(row.state), context.now(), dict[str, float]()
    before = state.track
    if state.started_at != job.started_at:
        state, ended = RunState(job.started_at, state.at), book_end(state.stop)
    passed_s, fresh = (
        max(now - context.now.corrected(state.at), 0),
        [each for each in shares if not each.stale],
    )
    elapsed_s = min(passed_s, _LONGEST_STEP_S)
    seen = added([each.share for each in fresh]) if fresh else _NO_SHARE
    # A silent node's last pulse can be of an earlier run.
    silent = [each.share.gpus for each in shares if each.stale and each.at >= job.started_at]
    total = seen.gpus + sum(silent)
    gpus = GpuCounts(total, seen.working, seen.stalled, seen.idle, seen.has_worked, seen.service)
    hang = next((_hang(each) for each in open_ if each.verdict != "slow" and not each.calm_since), None)
    stop, gpu_s = book(state.stop, gpus, hang, elapsed_s)
    pulse_at = max((each.at for each in fresh), default=state.pulse_at)
    track, pending_s = state.track, state.pending_s + elapsed_s
    if pulse_at != state.pulse_at or not fresh:  # or a long interval's pulse would count several times
        explained = any(each.verdict == "slow" and _cause(each) != "unknown" for each in open_)
        track, pending_s = advance(track, None if stop else _sample(seen), pending_s, explained), 0
    booked_s = track.lost_s if track.slow else 0
    if track.slow:
        lost = min((booked_s - state.booked_lost_s) * total, row.working + gpu_s["working"])
        gpu_s["working"], gpu_s["slow"] = gpu_s["working"] - lost, lost
    for kind, seconds in (*ended.items(), ("unknown", (passed_s - elapsed_s) * total)):
        gpu_s[kind] += seconds
    held = stop and stop.kind == "held_idle" and stop.lasted_s >= HELD_AFTER_S
    state = RunState(job.started_at, now, pulse_at, track, stop, booked_s, pending_s)
    values = _totals(row, gpu_s) | {"state": msgspec.msgpack.encode(state), "has_worked": seen.has_worked}
    values |= {"held_idle_s": stop.lasted_s if stop and held else None, "held_gpus": total if held else None}
    values["paused_now"] = bool(stop and stop.lasted_s >= _PAUSED_AFTER_S)
    return values, before, track


def closed(row: Row, run_ends: bool) -> Values:
    gpu_s = book_end(unpack_state(row.state).stop) if run_ends else {}
    return _totals(row, gpu_s) | {"running": False} | dict.fromkeys(("state", "held_idle_s", "held_gpus"))


def carried_over(last_week: Row) -> RunState:
    """What was booked in a past week stays as it is."""
    state = unpack_state(last_week.state)
    return msgspec.structs.replace(state, stop=state.stop and replace(state.stop, gpu_s=0))


def _sample(share: JobShare) -> Sample | None:
    """A service's pace follows its requests."""
    if share.service or not share.working or not share.has_worked:
        return None
    if share.by_arithmetic:
        mix = round(share.traffic / share.arithmetic, 5) if share.traffic and share.arithmetic else None
        return Sample("arithmetic", share.by_arithmetic, round(share.arithmetic / share.by_arithmetic), mix)
    return (
        Sample("memory", share.by_memory, round(share.memory / share.by_memory)) if share.by_memory else None
    )


def _cause(incident: IncidentRecord) -> str:
    return msgspec.json.decode(incident.cause, type=Cause).kind if incident.cause else "unknown"


def _hang(incident: IncidentRecord) -> Hang:
    alerting = incident.alerting
    serious = incident.paged_at or (alerting.due and not alerting.held) or alerting.follows
    return Hang(_cause(incident), bool(serious), bool(incident.by_design))


def _totals(row: Row, gpu_s: Mapping[str, float]) -> Values:
    totals, packed = {kind: getattr(row, kind) + gpu_s.get(kind, 0) for kind in TIME_KINDS}, row.pauses
    if moved := {kind.removeprefix(PAUSED): gpu_s[kind] for kind in gpu_s if kind.startswith(PAUSED)}:
        pauses = unpack_pauses(packed)
        pauses |= {cause: pauses.get(cause, 0) + seconds for cause, seconds in moved.items()}
        pauses = {cause: seconds for cause, seconds in pauses.items() if seconds > 1e-3}
        totals["paused"], packed = sum(pauses.values()), msgspec.json.encode(pauses) if pauses else None
    return {kind: max(seconds, 0) for kind, seconds in totals.items()} | {"pauses": packed, "row_id": row.id}

"""What is stored of a job's pace and of its time, and how the API shows them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec
from sqlalchemy import Connection, select

from wavewatch.app.core.schema import Row
from wavewatch.app.jobs.tables import TIME_KINDS, job_times
from wavewatch.diagnosis.pace import PaceState, Track
from wavewatch.diagnosis.time_spent import Stop
from wavewatch.diagnosis.work_rates import Source
from wavewatch.model.common import record

WEEK_S = 7 * 86_400
_FIRST_MONDAY = 4 * 86_400
_UNMEASURED_S = 60


class RunState(msgspec.Struct, frozen=True, array_like=True):
    """Of a running job. It is stored by position, so new fields go at the end, with defaults."""

    started_at: float  # of this run
    at: float  # of the last sweep
    pulse_at: float = 0  # of the newest pulse that it has counted
    track: Track = msgspec.field(default_factory=Track)
    stop: Stop | None = None
    booked_lost_s: float = 0  # of the track's lost_s
    pending_s: float = 0  # that has passed since the track's last sample


_STATE = msgspec.msgpack.Decoder(RunState)


@record
class JobPace:
    state: PaceState | Literal["unknown"]
    percent: float | None = None  # over the last minute, of its usual pace
    source: Source | None = None
    low_s: float | None = None  # since it dropped
    history: tuple[float | None, ...] = ()  # percent in each minute of the last hour, oldest first
    note: str | None = None  # why there is no percent


@record
class TimeSpent:
    """In GPU-hours. The first six add up to the time for which GPUs were held."""

    working: float
    slow: float  # what slow spells have cost; the rest of their time is in `working`
    paused: float
    hung: float
    held_idle: float
    unknown: float
    pauses: dict[str, float]  # `paused`, by cause


def monday_of(seconds: float) -> int:
    return int(seconds - (seconds - _FIRST_MONDAY) % WEEK_S)


def unpack_state(packed: bytes) -> RunState:
    return _STATE.decode(packed)


def unpack_pauses(packed: bytes | None) -> dict[str, float]:
    return msgspec.json.decode(packed, type=dict[str, float]) if packed else {}


def time_spent(gpu_s: Mapping[str, float], pauses: Iterable[bytes | None]) -> TimeSpent:
    by_cause: dict[str, float] = defaultdict(float)
    for packed in pauses:
        for cause, seconds in unpack_pauses(packed).items():
            by_cause[cause] += seconds
    hours = {
        cause: round(by_cause[cause] / 3600, 4) for cause in sorted(by_cause, key=by_cause.__getitem__)[::-1]
    }
    return TimeSpent(**{kind: round(gpu_s[kind] / 3600, 4) for kind in TIME_KINDS}, pauses=hours)


def pace_and_time(db: Connection, job: Row) -> tuple[JobPace | None, TimeSpent]:
    """Its time is that of all runs under its id."""
    rows = db.execute(select(job_times).where(job_times.c.job_key == job.key)).all()
    sums = {kind: sum(row._mapping[kind] for row in rows) for kind in TIME_KINDS}
    state = next((unpack_state(row.state) for row in rows if row.running), None)
    track = state.track if state and state.started_at == job.started_at else Track()
    return _pace(track) if job.ended_at is None else None, time_spent(sums, (row.pauses for row in rows))


def _pace(track: Track) -> JobPace:
    usual, pace = track.usual, track.pace
    if track.source is None:
        why = (
            "it is read for a batch job that works, on GPUs that it has to itself and that report arithmetic"
        )
        return JobPace(state="unknown", note=f"{why} or memory activity")
    if usual is None or pace is None:
        if len(track.usual_rates) < 3:
            return JobPace(state="learning", source=track.source, note="that takes two minutes of work")
        return JobPace(state="unknown", source=track.source, note=f"its {track.source} activity is too low")
    history = tuple(None if rate is None else round(100 * rate / usual, 1) for rate in track.minutes)
    if track.unmeasured_s >= _UNMEASURED_S:
        why = "the job is stalled, or some of its GPUs cannot be read"
        return JobPace(state="unknown", source=track.source, history=history, note=why)
    percent, low_s = round(100 * pace, 1), track.low_s or None
    return JobPace(state=track.state, percent=percent, source=track.source, low_s=low_s, history=history)

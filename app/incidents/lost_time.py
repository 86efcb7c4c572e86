"""The GPU-hours that an incident has cost. Every list, report and total takes them from here."""

import math
from typing import Any

from sqlalchemy import Connection, Select, select

from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents.tables import incidents

_c = incidents.c
COLUMNS = _c[
    "kind",
    "by_design",
    "resolution",
    "gpu_count",
    "lost_share",
    "since",
    "calm_since",
    "resolved_at",
    "moving_s",
]
_NO_LOSS = ("cleared", "meant-to-wait")


def gpu_hours_lost(row: Row, now: float, start: float = -math.inf, end: float = math.inf) -> float:
    """Only a job loses hours: a GPU's, a node's or a group's incident would count them a second time."""
    counts = row.kind == "job" and not row.by_design and row.resolution not in _NO_LOSS
    return gpu_hours_affected(row, now, start, end) if counts else 0.0


def gpu_hours_affected(row: Row, now: float, start: float = -math.inf, end: float = math.inf) -> float:
    """Between `start` and `end`. The time in which the job ran again is spread evenly over the incident."""
    until = row.calm_since or row.resolved_at or now
    overlap_s = min(until, end) - max(row.since, start)
    if overlap_s <= 0:
        return 0.0
    lost_s = max(until - row.since - row.moving_s, 0) * overlap_s / (until - row.since)
    return float(row.gpu_count * (1 if row.lost_share is None else row.lost_share) * lost_s / 3600)


def losing_since(scope: Scope, start: float) -> Select[Any]:
    """The incidents that may have lost hours since then."""
    lasting = _c.resolved_at.is_(None) | (_c.resolved_at > start)
    return select(*COLUMNS).where(_c.kind == "job", lasting, scope.holds(incidents))


def gpu_hours_since(db: Connection, scope: Scope, start: float, now: float) -> float:
    return round(sum(gpu_hours_lost(row, now, start) for row in db.execute(losing_since(scope, start))), 4)

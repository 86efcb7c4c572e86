"""Adds up the GPU-hours that incidents have cost."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import matching
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents.lost_time import gpu_hours_lost, losing_since
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.times import WEEK_S, monday_of
from wavewatch.formats.text import escaped
from wavewatch.model.common import Origin, record

Grouping = Literal["week", "job", "user", "node"]
MOST_WEEKS = 260
_FORMULA_STARTS = ("=", "+", "-", "@")


@record
class Loss:
    name: str | None  # a week's Monday in UTC, a job, a user or a node; None where it is not known
    origin: Origin
    gpu_hours: float
    incidents: int
    # By job only, since jobs can share a name.
    job_id: int | None = None
    user: str | None = None


class _Group(NamedTuple):
    name: str | None
    origin: Origin
    job_id: int | None = None
    user: str | None = None


def lost_gpu_hours(
    context: Context, scope: Scope, by: Grouping, weeks: int, user: str | None = None
) -> list[Loss]:
    """Over this week and those before it. Weeks come newest first, and the rest largest first."""
    now, c = context.now(), incidents.c
    start = monday_of(now) - (weeks - 1) * WEEK_S
    query = losing_since(scope, start).add_columns(c.origin, c.job_id, c.job_name, c.user, c.charged_node)
    hours: dict[_Group, float] = defaultdict(float)
    counted: Counter[_Group] = Counter()
    with context.database.read() as db:
        for row in db.execute(matching(query, (c.user, user))):
            groups = set()
            for monday in range(monday_of(max(row.since, start)), int(row.resolved_at or now) + 1, WEEK_S):
                if lost := gpu_hours_lost(row, now, monday, monday + WEEK_S):
                    groups.add(group := _group(by, row, monday))
                    hours[group] += lost
            counted.update(groups)
    losses = [
        Loss(**group._asdict(), gpu_hours=round(value, 4), incidents=counted[group])
        for group, value in hours.items()
    ]
    if by == "week":
        return sorted(losses, key=lambda loss: loss.name or "", reverse=True)
    return sorted(losses, key=lambda loss: (-loss.gpu_hours, loss.name or "", loss.job_id or 0))


def as_csv(by: Grouping, losses: Sequence[Loss]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow((by, "origin", "gpu_hours", "incidents", *(("job_id", "user") if by == "job" else ())))
    for loss in losses:
        of_job = (loss.job_id, _cell(loss.user)) if by == "job" else ()
        writer.writerow((_cell(loss.name), loss.origin, loss.gpu_hours, loss.incidents, *of_job))
    return text.getvalue()


def _cell(name: str | None) -> str:
    """A job chooses its own name, which a spreadsheet must not take for a formula."""
    text = escaped(name or "")
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def _group(by: Grouping, row: Row, monday: int) -> _Group:
    if by == "job":
        return _Group(row.job_name, row.origin, row.job_id, row.user)
    if by == "week":
        return _Group(datetime.fromtimestamp(monday, UTC).date().isoformat(), row.origin)
    return _Group(row.user if by == "user" else row.charged_node, row.origin)

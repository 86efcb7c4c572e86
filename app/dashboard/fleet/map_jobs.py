"""The rows of the jobs that the map is filtered or grouped by."""

from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet.job_keys import JobKey, is_job
from wavewatch.app.dashboard.fleet.schemas import MapJob
from wavewatch.app.dashboard.fleet.selection import Group
from wavewatch.app.jobs.membership import family_of
from wavewatch.app.jobs.status import JOB_STATUS
from wavewatch.app.jobs.tables import jobs


def running_jobs(context: Context, scope: Scope, condition: ColumnElement[bool]) -> Sequence[Row]:
    query = select(jobs, JOB_STATUS.label("status")).where(jobs.c.ended_at.is_(None), scope.holds(jobs))
    with context.database.read() as db:
        return db.execute(query.where(condition)).all()


def jobs_of(context: Context, scope: Scope, groups: list[Group]) -> Iterator[MapJob | None]:
    pulses = [group.members[0].stored if isinstance(group.name, JobKey) else None for group in groups]
    families = {family_of(each.origin, share.job) for each in pulses if each for share in each.shares}
    rows = running_jobs(context, scope, jobs.c.family.in_(families)) if families else ()
    for (key, _, _), stored in zip(groups, pulses, strict=True):
        own = (row for row in rows if stored and isinstance(key, JobKey) and is_job(key, stored, row))
        yield next((MapJob(id=row.id, user=row.user, status=row.status) for row in own), None)

"""Ends the ranks that a silent node cannot report as ended, once their job has gone on without them."""

from sqlalchemy import Connection, select, update

from wavewatch.app.core.clock import SKEW_S
from wavewatch.app.core.context import Context
from wavewatch.app.core.database import Lock, lock
from wavewatch.app.core.schema import Row
from wavewatch.app.jobs.last_readings import keep_last_readings
from wavewatch.app.jobs.membership import end_ranks
from wavewatch.app.jobs.ranks import PulseOf
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.app.nodes.pulse_cache import latest_pulses


def has_abandoned_ranks(context: Context, db: Connection, job_id: int, pulse_of: PulseOf) -> bool:
    return bool(_abandoned(context, db, job_id, pulse_of)[0])


def end_abandoned_ranks(context: Context, job_id: int) -> None:
    with context.database.write() as db:
        lock(db, Lock.MEMBERSHIP)
        left, rerun_at = _abandoned(context, db, job_id, latest_pulses(context).get)
        its_nodes = {row.node_id for row in left}
        end_ranks(db, left, dict.fromkeys(its_nodes, context.now()))
        keep_last_readings(db, left, latest_pulses(context).everything(), dict.fromkeys(its_nodes, "silent"))
        if left and rerun_at is not None:
            db.execute(update(jobs).where(jobs.c.id == job_id).values(started_at=rerun_at))


def _abandoned(
    context: Context, db: Connection, job_id: int, pulse_of: PulseOf
) -> tuple[list[Row], float | None]:
    """The ranks, and the start of the new run if there is one."""
    c, now, corrected = ranks.c, context.now(), context.now.corrected
    query = select(c.id, c.job_id, c.node_id, c.process_key, c.rank, c.started_at)
    rows = db.execute(query.where(c.job_id == job_id, c.ended_at.is_(None))).all()
    pulses = {row.node_id: pulse for row in rows if (pulse := pulse_of(row.node_id))}
    silent = {
        key for key, p in pulses.items() if p.is_stale(now) and context.listened_s() > p.stale_after_s()
    }
    if not silent:
        return [], None
    # A time in the future was stored before the clock was set back, so it is not new.
    last_heard, latest_at = max(pulses[key].at for key in silent), now + SKEW_S
    left, heard = (
        [row for row in rows if row.node_id in silent],
        [row for row in rows if row.node_id not in silent],
    )
    newer = [row for row in heard if last_heard < corrected(row.started_at) <= latest_at]
    replaced = {row.rank for row in newer}
    if len(newer) < len(heard):  # the run goes on, and can have replaced a rank
        return [row for row in left if row.rank is not None and row.rank in replaced], None
    others_ended = (
        select(c.id).where(c.job_id == job_id, c.ended_at > last_heard, c.ended_at <= latest_at).limit(1)
    )
    if any(row.rank in replaced for row in left) or db.scalar(others_ended):
        return left, min((row.started_at for row in newer), default=None)
    return [], None

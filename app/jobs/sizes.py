"""Which jobs are large. Judging one takes so long that it is paced, and kept away from the pulses."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select

from wavewatch.app.jobs.ranks import EXIT_MATTERS_S
from wavewatch.app.jobs.tables import jobs, ranks

MOST_RANKS_OF_SMALL = 1024
# A job that has just ended is still judged. Its ranks' numbers tell it from a small one with many reruns.
_COUNTS = ranks.c.ended_at.is_(None) | (
    (ranks.c.rank >= bindparam("most")) & (ranks.c.ended_at >= bindparam("after"))
)
_ONE_MORE = select(ranks.c.id).where(ranks.c.job_id == jobs.c.id, _COUNTS).limit(1).offset(bindparam("most"))
_LARGE = select(jobs.c.id, jobs.c.family).where(
    jobs.c.family.in_(bindparam("families", expanding=True)), _ONE_MORE.scalar_subquery().is_not(None)
)


def large_jobs(db: Connection, families: Collection[str], now: float) -> dict[int, str]:
    """Of those families: each one's family, by its id."""
    values = {"families": list(families), "most": MOST_RANKS_OF_SMALL, "after": now - EXIT_MATTERS_S}
    return {row.id: row.family for row in db.execute(_LARGE, values)} if families else {}

"""A job's latest stacks, as one tree."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from wavewatch.app.captures.probes import REQUEST_LASTS_S, latest_probes, probed_counts
from wavewatch.app.captures.tables import probe_requests
from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.jobs.last_run import last_ranks
from wavewatch.app.jobs.ranks import Member, job_record, members_of
from wavewatch.app.jobs.service import find_job
from wavewatch.diagnosis.stack_tree import stack_tree
from wavewatch.model.common import record
from wavewatch.model.host import HostContext
from wavewatch.model.jobs import Rank
from wavewatch.model.probes import StackBranch


@record
class JobStacks:
    probed_at: float | None  # of the oldest of them
    waiting_node_count: int  # that have been asked, and have not answered yet
    stacks: tuple[StackBranch, ...]
    notes: tuple[str, ...]  # why a part is missing
    counts: HostContext | None


def job_stacks(context: Context, scope: Scope, job_id: int, running: Sequence[Member] = ()) -> JobStacks:
    """`running` saves reading the members again."""
    c = probe_requests.c
    asked = select(func.count()).where(c.job_id == job_id, c.requested_at > context.now() - REQUEST_LASTS_S)
    asked = asked.where(c.sample.is_not(True))
    with context.database.read() as db:
        job, stored = find_job(db, scope, job_id), latest_probes(db, job_id)
        members = _members(context, db, job, running) if stored else {}
        found = {index: stored[key] for index, key in enumerate(members) if key in stored}
        oldest = min((each.at for each in found.values()), default=None)
        return JobStacks(
            probed_at=oldest,
            waiting_node_count=db.scalar(asked) or 0,
            stacks=stack_tree(list(members.values()), {i: each.probe for i, each in found.items()}, None),
            notes=tuple({each.probe.note: None for each in found.values() if each.probe.note})[:5],
            counts=None if oldest is None else probed_counts(db, job_id, oldest),
        )


def _members(
    context: Context, db: Connection, job: Row, running: Sequence[Member]
) -> dict[tuple[int, str], Rank]:
    """By node and process key. An ended job keeps those of its last run."""
    if job.ended_at is None:
        return {
            (m.node_id, m.process_key): m.rank for m in running or members_of(context, db, job_record(job))
        }
    ended = last_ranks(db, job).items()
    return {key: Rank(node=rank.node, process=rank.process, state="exited") for key, rank in ended}

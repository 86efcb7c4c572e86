"""Stores a batch of probes in one transaction, and has their jobs judged."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, func, select, tuple_

from wavewatch.app.captures.probes import PackedProbe, pack_probe, store_probes
from wavewatch.app.captures.tables import evidence, probe_requests
from wavewatch.app.core.context import Context
from wavewatch.app.core.precedence import give_way
from wavewatch.app.ingest.bodies import decode
from wavewatch.app.ingest.limits import check_probe
from wavewatch.app.ingest.pulses import Push
from wavewatch.app.jobs.sizes import large_jobs
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.app.judging.triggers import JUDGE_JOB
from wavewatch.app.work.queue import schedule
from wavewatch.model.messages import ProbeMessage, Reply

_WAIT_S = 3  # for the other nodes' probes. A large job's task waits for them by itself
_ONE_ROUND_S = 12


class ProbeIntake:
    """All nodes of a job that hangs send theirs in the same second."""

    goes_first = False

    def __init__(self, context: Context) -> None:
        self._context = context

    def store(self, pushes: Sequence[Push]) -> list[Reply]:
        return self.commit([self.accept(push) for push in pushes])

    def accept(self, push: Push) -> PackedProbe:
        """Raises Invalid."""
        give_way()
        check_probe(push.body, message := decode(push.body, ProbeMessage))
        return pack_probe(push.node_id, message)

    def commit(self, probes: Sequence[PackedProbe]) -> list[Reply]:
        c, asked, now = ranks.c, probe_requests.c, self._context.now()
        query = select(c.node_id, c.process_key, jobs.c.id, jobs.c.family).join_from(ranks, jobs)
        query = query.where(c.node_id.in_({each.node_id for each in probes}), c.ended_at.is_(None))
        with self._context.database.read() as db:
            known = {(node_id, key): (job_id, family) for node_id, key, job_id, family in db.execute(query)}
            probed = known.keys() & {(each.node_id, key) for each in probes for key in each.ranks}
            their_jobs = sorted({known[key][::-1] for key in probed})
            large = large_jobs(db, {family for family, _ in their_jobs}, now)
        with self._context.database.write() as db:
            store_probes(db, now, probes, {key: job_id for key, (job_id, _) in known.items()})
            for family, job_id in their_jobs:
                at_once = job_id in large or _all_have_come(db, job_id, now)
                schedule(db, JUDGE_JOB, family, now, 0 if at_once else _WAIT_S)
            if answered := {(each.request, each.node_id) for each in probes if each.request}:
                db.execute(delete(probe_requests).where(tuple_(asked.key, asked.node_id).in_(answered)))
        self._context.work_waits.set()
        return [Reply()] * len(probes)


def _all_have_come(db: Connection, job_id: int, now: float) -> bool:
    recent = (evidence.c.job_id == job_id, evidence.c.kind == "rank", evidence.c.at > now - _ONE_ROUND_S)
    probed = select(func.count()).where(*recent).scalar_subquery()
    live = select(func.count()).where(ranks.c.job_id == job_id, ranks.c.ended_at.is_(None)).scalar_subquery()
    return bool(db.scalar(select(probed >= live)))

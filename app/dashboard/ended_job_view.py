"""What an ended job's page shows beside how it ended: its last ranks, events and charts."""

from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import select

from wavewatch.app.core.context import Context
from wavewatch.app.core.scope import Scope
from wavewatch.app.jobs.last_run import last_run
from wavewatch.app.jobs.service import find_job
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.nodes.tables import gpus, nodes
from wavewatch.diagnosis.ended_runs import EndedRank, RunEvent
from wavewatch.model.causes import Cause, CauseSuspect

_MOST_EVENTS = 50
_SHORTEST_SPAN_S, _LONGEST_SPAN_S = 300, 86_400
_BEFORE_S, _AFTER_S = 900, 30


class LastRank(NamedTuple):
    rank: EndedRank
    gpu: str | None
    gpu_index: int | None
    suspect: bool


class EndedJobView(NamedTuple):
    ranks: list[LastRank]  # the suspects first, then in the order of their exits
    events: list[RunEvent]
    until: float
    span_s: int

    def charted(self, gpu: str | None) -> LastRank | None:
        """`gpu` chooses the charts, which are otherwise those of the first rank listed."""
        with_gpu = [each for each in self.ranks if each.gpu]
        return next((each for each in with_gpu if each.gpu == gpu), next(iter(with_gpu), None))


def ended_job_view(context: Context, scope: Scope, job_id: int, cause: Cause | None) -> EndedJobView:
    its_nodes = select(ranks.c.node_id).where(ranks.c.job_id == job_id)
    query = select(nodes.c.name, gpus.c.pci_address, gpus.c.identity, gpus.c.index).join_from(gpus, nodes)
    with context.database.read() as db:
        job = find_job(db, scope, job_id)
        run = last_run(db, scope, job)
        rows = db.execute(query.where(gpus.c.node_id.in_(its_nodes)).order_by(gpus.c.present, gpus.c.id))
        cards = {(node, address): (identity, index) for node, address, identity, index in rows}
    found = [
        LastRank(
            rank,
            *cards.get((rank.node, next(iter(rank.last.gpus if rank.last else ()), None)), (None, None)),
            any(_is(rank, each) for each in (cause.suspects if cause else ())),
        )
        for rank in run.ranks
    ]
    found.sort(key=lambda each: (not each.suspect, each.rank.ended_at))
    still_from = min((r.last.at - r.last.still_s for r in run.ranks if r.last), default=run.ended_at)
    until = run.ended_at + _AFTER_S
    span_s = until - max(still_from - _BEFORE_S, job.started_at)
    return EndedJobView(
        ranks=found,
        events=[replace(each, event=replace(each.event, at=each.at)) for each in run.events[:_MOST_EVENTS]],
        until=until,
        span_s=round(min(max(span_s, _SHORTEST_SPAN_S), _LONGEST_SPAN_S)),
    )


def _is(rank: EndedRank, suspect: CauseSuspect) -> bool:
    if suspect.rank is not None:
        return suspect.rank == rank.process.rank
    if suspect.pid is not None:
        return suspect.pid == rank.process.pid and suspect.node in (None, rank.node)
    on_its_gpu = rank.last is not None and suspect.pci_address in rank.last.gpus
    return suspect.node == rank.node and (suspect.pci_address is None or on_its_gpu)

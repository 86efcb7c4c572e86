"""A job's ranks as they are now, from their nodes' latest pulses and their latest captures."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, select

from wavewatch.app.captures.tables import captures
from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.jobs.running_ranks import Card, running_processes, running_rank
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.app.nodes.tables import gpus, nodes
from wavewatch.diagnosis.jobs import settle
from wavewatch.model.causes import SourceLine
from wavewatch.model.common import Origin
from wavewatch.model.jobs import Rank, RankCapture, RankState
from wavewatch.model.messages import Consent
from wavewatch.model.processes import Process
from wavewatch.model.pulse import GpuReading

EXIT_MATTERS_S = 3600
_ITS_NODES = (
    select(ranks.c.node_id).where(ranks.c.job_id == bindparam("job"), ranks.c.ended_at.is_(None)).distinct()
)
PulseOf = Callable[[int], StoredPulse | None]  # a node's latest


class JobRecord(NamedTuple):
    id: int
    key: str
    family: str
    name: str
    user: str | None
    account: str | None
    namespace: str | None
    workload: str | None
    origin: Origin
    started_at: float


class Member(NamedTuple):
    rank: Rank
    node_id: int
    process_key: str
    consent: Consent | None
    labels: bytes | None  # its node's
    reading: GpuReading | None = None  # while it runs, and its node is not silent


class _RankRow(NamedTuple):
    """Its fields are read several times faster than a row's."""

    id: int
    node_id: int
    process_key: str
    rank: int | None
    process: bytes
    started_at: float
    ended_at: float | None
    name: str  # the rest are its node's
    consent: Consent | None
    labels: bytes | None


_RECENT = (
    select(*(ranks.c[name] for name in _RankRow._fields[:-3]), nodes.c.name, nodes.c.consent, nodes.c.labels)
    .join_from(ranks, nodes)
    .where(
        ranks.c.job_id == bindparam("job"),
        ranks.c.ended_at.is_(None) | (ranks.c.ended_at >= bindparam("after")),
    )
    .order_by(ranks.c.rank.nulls_last(), ranks.c.id)
)
_CARDS = select(gpus.c.node_id, gpus.c.pci_address, gpus.c.identity, gpus.c["index"], gpus.c.model).where(
    gpus.c.node_id.in_(select(ranks.c.node_id).where(ranks.c.job_id == bindparam("job"))), gpus.c.present
)


def job_record(row: Row) -> JobRecord:
    return JobRecord(*(row._mapping[name] for name in JobRecord._fields))


def pulses_of_job(context: Context, job_id: int) -> dict[int, StoredPulse]:
    """By node, of those on which it runs."""
    with context.database.read() as db:
        node_ids = db.scalars(_ITS_NODES, {"job": job_id}).all()
    latest = latest_pulses(context)
    return {node_id: pulse for node_id in node_ids if (pulse := latest.get(node_id))}


def members_of(
    context: Context, db: Connection, job: JobRecord, pulse_of: PulseOf | None = None
) -> list[Member]:
    pulse_of, now = pulse_of or latest_pulses(context).get, context.now()
    rows = [
        _RankRow._make(row)
        for row in db.execute(_RECENT, {"job": job.id, "after": now - EXIT_MATTERS_S}).all()
    ]
    # A rank that ended before any running one started is of an earlier run.
    starts = (context.now.corrected(row.started_at) for row in rows if row.ended_at is None)
    run_at = min(starts, default=context.now.corrected(job.started_at))
    rows = [row for row in rows if row.ended_at is None or context.now.corrected(row.ended_at) > run_at]
    cards = defaultdict[int, dict[str, Card]](dict)
    for node_id, address, identity, number, model in db.execute(_CARDS, {"job": job.id}).all():
        cards[node_id][address] = Card(identity, number, model)
    captured = _latest_captures(context, db, job)
    running = {
        key: running_processes(pulse_of(key)) for key in {row.node_id for row in rows if row.ended_at is None}
    }
    pairs = [
        running_rank(
            context, now, row.name, seen, cards[row.node_id], captured.get((row.node_id, row.process_key))
        )
        if (seen := running[row.node_id].get(row.process_key) if row.ended_at is None else None)
        else (_unseen_rank(context, row), None)
        for row in rows
    ]
    found = [rank for rank, _ in pairs]
    left_over = _left_over(rows, found, context)
    members = [
        Member(rank, row.node_id, row.process_key, row.consent, row.labels, reading)
        for row, rank, (_, reading) in zip(rows, settle(found, context.settings.timings), pairs, strict=True)
        if row.id not in left_over
    ]
    # A helper process that has ended, or a rank that was restarted, is not missed by anybody.
    filled = {None} | {each.rank.process.rank for each in members if each.rank.state != "exited"}
    return [each for each in members if each.rank.state != "exited" or each.rank.process.rank not in filled]


def _left_over(rows: Sequence[_RankRow], found: Sequence[Rank], context: Context) -> set[int]:
    """Hung ranks whose numbers a requeue has given to others since. Only a chosen name can be two jobs'."""
    newest = {row.rank: row for row in rows if row.ended_at is None and row.rank is not None}
    return {
        row.id
        for row, rank in zip(rows, found, strict=True)
        if rank.state in ("stalled", "idle")
        and row.rank is not None
        and newest.get(row.rank, row).node_id != row.node_id
        and context.now.age(newest[row.rank].started_at) < rank.still_s
        and not (rank.process.job or "").startswith("name:")
    }


def _latest_captures(context: Context, db: Connection, job: JobRecord) -> dict[tuple[int, str], RankCapture]:
    c = captures.c
    query = select(c.id, c.node_id, c.process_key, c.finished_at, c.verdict, c.summary, c.failure, c.kernel)
    query = query.add_columns(c.python_place, c.place).where(
        c.job_id == job.id, c.state.in_(("done", "failed"))
    )
    latest: dict[tuple[int, str], RankCapture] = {}
    for row in db.execute(query.order_by(c.id)):
        known = latest.get((row.node_id, row.process_key))
        if row.verdict or not (known and known.verdict):  # a failure does not undo what was seen before
            latest[row.node_id, row.process_key] = RankCapture(
                id=str(row.id),
                age_s=context.now.age(row.finished_at),
                verdict=row.verdict,
                summary=row.summary or row.failure,
                kernel=row.kernel,
                python_place=row.python_place,
                place=row.place and msgspec.json.decode(row.place, type=SourceLine),
            )
    return latest


def _unseen_rank(context: Context, row: _RankRow) -> Rank:
    first_seen = msgspec.json.decode(row.process, type=Process)
    # A running rank's row can be committed a moment before its pulse reaches the cache.
    state: RankState = "unknown" if row.ended_at is None else "exited"
    gone_s = 0 if row.ended_at is None else context.now.age(row.ended_at)
    return Rank(node=row.name, process=first_seen, state=state, still_s=gone_s, gpu_count=0)

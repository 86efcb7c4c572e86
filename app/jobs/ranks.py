"""A job's ranks as they are now, from their nodes' latest pulses and their latest captures."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, or_, select

from wavewatch.app.captures.tables import captures
from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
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
from wavewatch.model.pulse import GpuReading, GpuUse

EXIT_MATTERS_S = 3600
_STATES: dict[str | None, RankState] = {
    "lost": "lost",
    "stalled": "stalled",
    "working": "working",
    "kernels-end": "working",
    "idle": "idle",
}
_WORST_FIRST = ("lost", "stalled", "working", "unknown", "idle")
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
    recent = or_(ranks.c.ended_at.is_(None), ranks.c.ended_at >= now - EXIT_MATTERS_S)
    query = select(ranks, nodes.c.name, nodes.c.consent, nodes.c.labels).join_from(ranks, nodes)
    query = query.where(ranks.c.job_id == job.id, recent).order_by(ranks.c.rank.nulls_last(), ranks.c.id)
    rows = db.execute(query).all()
    # A rank that ended before any running one started is of an earlier run.
    starts = (context.now.corrected(row.started_at) for row in rows if row.ended_at is None)
    run_at = min(starts, default=context.now.corrected(job.started_at))
    rows = [row for row in rows if row.ended_at is None or context.now.corrected(row.ended_at) > run_at]
    on_its_nodes = gpus.c.node_id.in_(select(ranks.c.node_id).where(ranks.c.job_id == job.id))
    cards = {
        (g.node_id, g.pci_address): g for g in db.execute(select(gpus).where(on_its_nodes, gpus.c.present))
    }
    captured = _latest_captures(context, db, job)
    pairs = [
        _rank(context, row, pulse_of(row.node_id), cards, captured.get((row.node_id, row.process_key)))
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


def _left_over(rows: Sequence[Row], found: Sequence[Rank], context: Context) -> set[int]:
    """Hung ranks whose numbers a requeue has given to others since. Only a chosen name can be two jobs'."""
    newest = {row.rank: row for row in rows if row.ended_at is None and row.rank is not None}
    return {
        row.id
        for row, rank in zip(rows, found, strict=True)
        if rank.state in ("stalled", "idle")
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


def _rank(
    context: Context,
    row: Row,
    latest: StoredPulse | None,
    cards: dict[tuple[int, str], Row],
    capture: RankCapture | None,
) -> tuple[Rank, GpuReading | None]:
    boot, _, key = row.process_key.rpartition("/")
    stored, now = latest and latest.by_boot().get(boot), context.now()
    pulse = stored.message().pulse if stored and row.ended_at is None else None
    process = next((each for each in pulse.processes if each.key == key), None) if pulse else None
    if stored is None or pulse is None or process is None:
        first_seen = msgspec.json.decode(row.process, type=Process)
        # A running rank's row can be committed a moment before its pulse reaches the cache.
        state: RankState = "unknown" if row.ended_at is None else "exited"
        gone_s = context.now.age(row.ended_at or now)
        return Rank(node=row.name, process=first_seen, state=state, still_s=gone_s, gpu_count=0), None
    uses = [(gpu, use) for gpu in pulse.gpus for use in gpu.uses if use.pid == process.pid]
    if not uses:
        return Rank(node=row.name, process=process, state="unknown", gpu_count=0), None
    reading, use = min(uses, key=precedence)
    state, still_s, last_state = state_of(use), use.stalled_s or use.idle_s, None
    if stored.is_stale(now):
        # The time for which no server listened is no silence of the node.
        listened_s = context.listened_s()
        still_s = now - stored.at if listened_s > stored.stale_after_s() else listened_s
        state, last_state = "silent", state
    # The inventory is not that of a second machine with the node's name.
    card = cards.get((row.node_id, reading.pci_address)) if stored is latest else None
    footprint, load = _footprint(reading, use) if state == "stalled" else (None, ())
    rank = Rank(
        node=row.name,
        process=process,
        state=state,
        still_s=still_s,
        gpu=card.identity if card else None,
        gpu_index=card.index if card else None,
        gpu_count=len({gpu.pci_address for gpu, _ in uses}),
        holds_memory=any(each.memory_bytes != 0 for _, each in uses),
        evidence=reading.evidence,
        footprint=footprint,
        load=load,
        gpu_model=card.model if card else None,
        capture=capture,
        age_s=max(now - stored.at, 0),
        last_state=last_state,
        pci_address=reading.pci_address,
    )
    return rank, None if state == "silent" else reading


def state_of(use: GpuUse) -> RankState:
    """A stall is not over just because the driver has stopped answering."""
    return _STATES.get(use.activity, "stalled" if use.stalled_s else "unknown")


def precedence(pair: tuple[GpuReading, GpuUse]) -> tuple[int, float, float]:
    return _WORST_FIRST.index(state_of(pair[1])), -pair[1].stalled_s, pair[1].idle_s


def _footprint(reading: GpuReading, use: GpuUse) -> tuple[str | None, tuple[float, ...]]:
    """Counters tell of a process only if it had the whole GPU, for the whole interval."""
    gauges = reading.gauges
    units, occupancy = gauges.compute_units_active_percent, gauges.occupancy_percent
    if use.activity != "stalled":
        return None, ()
    if use.resident_waves is not None:
        return f"{use.resident_waves} waves", (use.resident_waves,)
    shared = any(other.pid != use.pid and other.busy is not False for other in reading.uses)
    if units is None or occupancy is None or shared or (gauges.engine_active_percent or 100) < 99.9:
        return None, ()
    return f"{units:.1f}% of the chip, {occupancy:.2f}% occupancy", (units, occupancy)

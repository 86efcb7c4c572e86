"""Turns each past hour's samples into chunks, a few nodes at a time, and then removes them.

Any step can be repeated or cut short. Samples that come late are merged in by a later round.
"""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update

from wavewatch.app.core.context import Context
from wavewatch.app.core.database import Lock, insert_new, lock
from wavewatch.app.core.precedence import give_way
from wavewatch.app.core.schema import Row, upsert
from wavewatch.app.nodes.history.chunk_formats import open_chunk, pack_chunk
from wavewatch.app.nodes.history.formats import Points, points_by_unit
from wavewatch.app.nodes.history.samples import hours_with_samples, in_steps, slots_of
from wavewatch.app.nodes.history.tables import HOUR_S, SLOTS_PER_HOUR, chunks, compactions, samples
from wavewatch.app.nodes.tables import nodes

_SETTLES_IN_S = 120  # after its end, an hour still gets pulses
_AGAIN_S = 60
_PAUSE_S = 0.75  # between turns; with it, 100,000 GPUs' hour takes about half an hour
_BEHIND_AFTER_S, _CATCH_UP_PAUSE_S = 3 * HOUR_S, 0.1  # or a larger fleet would never catch up
_NODES_AT_ONCE = 8
_ROWS_AT_ONCE = 5000  # in a transaction
_REMOVED_AT_ONCE = 3000  # a slot of a large fleet has more
_ROWS_IN_A_TURN = 2000  # a longer turn delays pulses, which share the interpreter with it
_STEPS_IN_A_TURN = 50
_Unit = tuple[int, str]  # with its node
_CHUNK_COLUMNS = ("hour", "node_id", "unit", "point_count", "points")
_SAMPLES = in_steps(
    samples.c.slot,
    select(samples.c.id, samples.c.node_id, samples.c.at, samples.c.sent_ms, samples.c.gauges)
    .where(samples.c.node_id.between(bindparam("first_node"), bindparam("last_node")))
    .execution_options(blobs=True),
)


def compact(context: Context, _key: str) -> float:
    rows = 0
    for _ in range(_STEPS_IN_A_TURN):
        with context.database.read() as db:
            job = db.execute(select(compactions).order_by(compactions.c.hour).limit(1)).first()
        if job is None:
            if rows or not _plan(context):
                return context.now() + _AGAIN_S
        else:
            # Removing a row costs a fraction of merging it.
            rows += 1 + (_remove(context, job) // 5 if job.next_node_id is None else _merge(context, job))
        if rows >= _ROWS_IN_A_TURN:
            break
    behind = job is not None and context.now() - (job.hour + 1) * HOUR_S > _BEHIND_AFTER_S
    return context.now() + (_CATCH_UP_PAUSE_S if behind else _PAUSE_S)


def _plan(context: Context) -> bool:
    with context.database.read() as db:
        hours = hours_with_samples(db, -1, int((context.now() - _SETTLES_IN_S) // HOUR_S) - 1)
    if hours:
        with context.database.write() as db:
            lock(db, Lock.SAMPLES, wait_s=1)  # so no sample with a lower id is still to be committed
            plan = {"last_sample_id": db.scalar(select(func.max(samples.c.id))) or 0, "next_node_id": 0}
            rows = [plan | {"hour": hour, "next_slot": hour * SLOTS_PER_HOUR} for hour in hours]
            db.execute(upsert(db, compactions).on_conflict_do_nothing(), rows)
    return bool(hours)


def _merge(context: Context, job: Row) -> int:
    with context.database.read() as db:
        later = select(nodes.c.id).where(nodes.c.id >= job.next_node_id).order_by(nodes.c.id)
        node_ids = db.scalars(later.limit(_NODES_AT_ONCE)).all()
        node_ids, rows = _samples_of(db, job, node_ids) if node_ids else ((), ())
        own = _chunks_of(job, node_ids)
        earlier = db.execute(select(chunks).where(*own)).all() if rows else ()
    merged = _merged(job.hour, rows, earlier)
    with context.database.write() as db:
        advance = update(compactions).values(next_node_id=node_ids[-1] + 1 if node_ids else None)
        # Where this changes nothing, a process that took the work over has done the step.
        if db.execute(advance.where(*_unchanged(job))).rowcount:
            replaced = [old.id for old in earlier if (old.node_id, old.unit) in merged]
            if replaced:
                db.execute(delete(chunks).where(chunks.c.id.in_(replaced)))
            insert_new(db, chunks, _CHUNK_COLUMNS, [(job.hour, *key, *merged[key]) for key in sorted(merged)])
    return len(rows)


def _samples_of(db: Connection, job: Row, node_ids: Sequence[int]) -> tuple[Sequence[int], Sequence[Row]]:
    """Of these nodes, or of the first alone where they pulse so often that all would be too many."""
    values = slots_of(job.hour) | {"first_node": node_ids[0], "last_node": node_ids[-1]}
    query = _SAMPLES[db.dialect.name]
    rows = db.execute(query.limit(_ROWS_AT_ONCE) if len(node_ids) > 1 else query, values).all()
    if len(rows) == _ROWS_AT_ONCE and len(node_ids) > 1:
        return _samples_of(db, job, node_ids[:1])
    return node_ids, rows


def _merged(hour: int, rows: Sequence[Row], earlier: Sequence[Row]) -> dict[_Unit, tuple[int, bytes]]:
    of_nodes: dict[int, dict[int, tuple[float, int, bytes]]] = defaultdict(dict)
    for _, node_id, at, sent_ms, sample in sorted(map(tuple, rows)):
        of_nodes[node_id].setdefault(sent_ms, (at, sent_ms, sample))  # the first of a pulse's repeats
    old_chunks, merged = {(old.node_id, old.unit): old.points for old in earlier}, {}
    for node_id, of_node in of_nodes.items():
        for unit, points in points_by_unit(hour, sorted(of_node.values())).items():
            give_way()
            if old := old_chunks.get((node_id, unit)):
                points = _joined(points, open_chunk(old).points())
            merged[node_id, unit] = len(points.gauges), pack_chunk(points)
    return merged


def _joined(late: Points, earlier: Points) -> Points:
    once = {point[1]: point for points in (late, earlier) for point in zip(*points, strict=True)}
    times_ms, identities, gauges = zip(*sorted(once.values()), strict=True)
    return Points([*times_ms], [*identities], [*gauges])


def _remove(context: Context, job: Row) -> int:
    """Slot by slot, since those rows lie together on disk, as one node's do not."""
    c, end = samples.c, (job.hour + 1) * SLOTS_PER_HOUR
    with context.database.write() as db:
        later = select(c.slot).where(c.slot.between(job.next_slot, end - 1)).order_by(c.slot)
        beyond = db.scalar(later.offset(_REMOVED_AT_ONCE).limit(1))
        until = end if beyond is None else max(beyond, job.next_slot + 1)
        # The sums keep the planner from going by id.
        merged = c.slot.between(job.next_slot, until - 1) & (c.id + 0 <= job.last_sample_id)
        in_parts = not context.database.shared  # on SQLite, pulses wait for the transaction
        if in_parts:
            merged = c.id.in_(select(c.id).where(merged).order_by(c.id + 0).limit(_REMOVED_AT_ONCE))
        removed = db.execute(delete(samples).where(merged)).rowcount
        if not in_parts or removed < _REMOVED_AT_ONCE:
            progress = delete(compactions) if until == end else update(compactions).values(next_slot=until)
            db.execute(progress.where(*_unchanged(job)))
    return removed


def _chunks_of(job: Row, node_ids: Sequence[int]) -> tuple[ColumnElement[bool], ...]:
    return chunks.c.hour == job.hour, chunks.c.node_id.in_(node_ids)


def _unchanged(job: Row) -> list[ColumnElement[bool]]:
    return [compactions.c[name] == value for name, value in job._mapping.items()]

"""Removing a large fleet's history: an expired hour of chunks, and an hour of compacted samples."""

import os
import shutil
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, func, insert, select, text, update

from benchmarks.fleet_scale.installation import Site, site
from benchmarks.fleet_scale.load import GPUS_PER_NODE, NODES_PER_JOB, Reel
from benchmarks.fleet_scale.table import Table, say
from wavewatch.app.core.context import Context
from wavewatch.app.ingest.pulses import Push
from wavewatch.app.nodes.history.chunk_formats import pack_chunk
from wavewatch.app.nodes.history.compaction import compact
from wavewatch.app.nodes.history.formats import points_by_unit
from wavewatch.app.nodes.history.samples import kept_from
from wavewatch.app.nodes.history.tables import HOUR_S, SLOT_S, SLOTS_PER_HOUR, chunks, compactions, samples
from wavewatch.app.nodes.tables import nodes as nodes_table
from wavewatch.app.upkeep.tasks import expire_metrics
from wavewatch.app.work.queue import ensure
from wavewatch.app.work.tables import work

_EXPIRE = "expire-metrics"
_COPIES_AT_ONCE = 1024  # nodes


def plant_expired_hour(ours: Site, reel: Reel, nodes: int) -> None:
    """Call it before the server starts. The chunks then stay until `start_expiry`.

    Their `point_count` is 0, so that they do not count among the site's reports.
    """
    hour, c = int(kept_from(ours.context) // HOUR_S) - 1, chunks.c
    times, rows = range(hour * HOUR_S, (hour + 1) * HOUR_S, SLOT_S), []
    for number in range(min(nodes, NODES_PER_JOB)):
        taken = (ours.intake.accept(Push(number + 1, reel.packed(number, at), at)).sample for at in times)
        units = points_by_unit(hour, [(each.at, each.sent_ms, each.gauges) for each in taken])
        same = {"hour": hour, "node_id": number + 1, "point_count": 0}
        rows += [same | {"unit": unit, "points": pack_chunk(points)} for unit, points in units.items()]
    with ours.context.database.write() as db:
        db.execute(insert(chunks), rows)
        ensure(db, _EXPIRE, [""], 0)
        db.execute(update(work).where(work.c.task == _EXPIRE).values(due_at=time.time() + 86_400))
    done = NODES_PER_JOB
    while more := max(min(done, nodes - done, _COPIES_AT_ONCE), 0):
        copies = select(c.hour, c.node_id + done, c.unit, c.point_count, c.points)
        copies = copies.where(c.hour == hour, c.node_id <= more).order_by(c.node_id, c.unit)
        with ours.context.database.write() as db:
            db.execute(
                insert(chunks).from_select([c.hour, c.node_id, c.unit, c.point_count, c.points], copies)
            )
        done += more


def start_expiry(ours: Site) -> None:
    with ours.context.database.write() as db:
        db.execute(update(work).where(work.c.task == _EXPIRE).values(due_at=0))


def expired_chunks(ours: Site) -> int:
    expired = chunks.c.hour < int(kept_from(ours.context) // HOUR_S)
    with ours.context.database.read() as db:
        return db.scalar(select(func.count()).where(expired))


def measure(folder: Path, reel: Reel, options: Namespace, table: Table) -> None:
    """The tasks run in this process, with no pulses. Their rests are counted, and not taken."""
    nodes = options.large // GPUS_PER_NODE
    for name in options.databases:
        with site(folder / name, name) as ours:
            say(f"{name}: {options.large:,} GPUs get an expired hour of chunks")
            plant_expired_hour(ours, reel, nodes)
            _time(ours, expire_metrics, f"Removing {expired_chunks(ours):,} expired chunks", name, table)
            say(f"{name}: they get an hour of samples")
            _plant_merged_hour(ours, reel, nodes)
            _time(ours, compact, f"Removing {nodes * SLOTS_PER_HOUR:,} compacted samples", name, table)
            if expired_chunks(ours) or ours.stored_reports():
                raise RuntimeError("some of the history is still there")
        shutil.rmtree(folder / name)


def _plant_merged_hour(ours: Site, reel: Reel, nodes: int) -> None:
    ours.add_past_hour(reel, nodes)
    with ours.context.database.write() as db:
        db.execute(
            insert(nodes_table).values(id=nodes, name="last", enrolled_at=0)
        )  # says how large the fleet is
        slot, last = (db.scalar(select(each)) for each in (func.min(samples.c.slot), func.max(samples.c.id)))
        db.execute(
            insert(compactions).values(hour=slot // SLOTS_PER_HOUR, last_sample_id=last, next_slot=slot)
        )


def _time(ours: Site, task: Callable[[Context, str], float], what: str, name: str, table: Table) -> None:
    context = Context(ours.context.settings)  # unlike the site's own, it syncs each commit
    if context.database.shared:
        with context.database.read() as db:
            db.execute(text("VACUUM ANALYZE"))
            db.execute(text("CHECKPOINT"))
    os.sync()  # or the first commit would wait for what the filling wrote
    spans: list[float] = []
    write = context.database.write

    @contextmanager
    def timed_write(wait_s: float | None = None) -> Iterator[Connection]:
        began = time.perf_counter()
        with write(wait_s) as db:
            yield db
        spans.append((time.perf_counter() - began) * 1000)

    context.database.write = timed_write
    began, cpu_s, rests_s = time.time(), time.process_time() + ours.cpu_s(), 0.0
    while (rest_s := task(context, "") - time.time()) < 10:
        rests_s += rest_s
    took_s, cpu_s = time.time() - began + rests_s, time.process_time() + ours.cpu_s() - cpu_s
    context.database.engine.dispose()
    figures = (
        f"{took_s:.0f} s, {cpu_s:.1f} s of CPU; {len(spans)} transactions: "
        f"median {statistics.median(spans):.0f}, most {max(spans):.0f} ms"
    )
    table.row(what, name, figures, "within a quarter of an hour", took_s < HOUR_S / 4)

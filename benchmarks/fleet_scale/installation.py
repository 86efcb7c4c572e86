"""A wavewatch installation, filled as if its fleet had been reporting for a while."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import case, event, exists, func, insert, select, text, update

from benchmarks.fleet_scale import load, programs
from wavewatch.app.access.service import create_token, identify
from wavewatch.app.core.context import Context
from wavewatch.app.core.database import insert_new
from wavewatch.app.core.settings import Settings
from wavewatch.app.ingest.enrolment import enrol
from wavewatch.app.ingest.inventory import store_inventory
from wavewatch.app.ingest.pulses import Intake, Push
from wavewatch.app.nodes.history.samples import SampleRow
from wavewatch.app.nodes.history.tables import HOUR_S, SLOT_S, SLOTS_PER_HOUR, chunks, compactions, samples
from wavewatch.app.work.queue import ensure
from wavewatch.app.work.tables import work
from wavewatch.model.messages import InventoryMessage

DATABASES = ("SQLite", "PostgreSQL")
_COMPACT = "compact-history"


class Site:
    """Node N of the fleet has the id N + 1."""

    def __init__(self, folder: Path, stack: ExitStack, database: str) -> None:
        folder.mkdir()
        self._folder, self._stack, self._url = folder, stack, None
        self._programs: list[programs.Program] = []
        if database == "PostgreSQL":
            postgres, self._url = stack.enter_context(programs.postgres(folder / "postgres"))
            self._programs.append(postgres)
        self.context = Context(Settings(data=folder, database_url=self._url))
        stack.callback(self.context.database.engine.dispose)
        hurry = "SET synchronous_commit = off; COMMIT" if self._url else "PRAGMA synchronous = OFF"
        event.listen(self.context.database.engine, "connect", lambda driver, _: driver.execute(hurry))
        self.context.database.engine.dispose()  # only the filling hurries; the server has its own connections
        self.intake = Intake(self.context)
        with self.context.database.write() as db:
            self.fleet_token, self._viewer = (create_token(db, 0, role, role) for role in ("agent", "viewer"))
            ensure(db, _COMPACT, [""], 0)
            db.execute(update(work).values(due_at=time.time() + 86_400))
        self.tokens: list[str] = []
        self._enroller, self._nodes = identify(self.context, self.fleet_token, ("api",)), 0

    def enrol(self, nodes: int) -> None:
        stations = load.stations()
        for number in range(nodes):
            inventory = load.inventory(stations[number % len(stations)], number)
            self.tokens.append(self.add_node(load.node_name(number), inventory))

    def add_node(self, name: str, inventory: InventoryMessage) -> str:
        """Gives its credential."""
        token, self._nodes = enrol(self.context, self._enroller, name), self._nodes + 1
        store_inventory(self.context, self._nodes, inventory)
        return token

    def start_jobs(self, reel: load.Reel) -> None:
        for first in range(0, len(self.tokens), 250):
            numbers = range(first, min(first + 250, len(self.tokens)))
            self.intake.store([_arrival(reel, number, time.time()) for number in numbers])

    def add_past_hour(self, reel: load.Reel, nodes: int) -> None:
        """Samples that wait for compaction, in the order in which they would have come."""
        first_slot = (int(time.time() // HOUR_S) - 2) * SLOTS_PER_HOUR
        order, c = random.sample(range(nodes), nodes), samples.c
        for step, slot in enumerate(range(first_slot, first_slot + SLOTS_PER_HOUR)):
            arrivals = (_arrival(reel, place, slot * SLOT_S) for place in range(load.NODES_PER_JOB))
            gauges = [self.intake.accept(arrival).sample.gauges for arrival in arrivals]
            with self.context.database.write() as db:
                if step == 0:
                    times = ((n, (slot + place / nodes) * SLOT_S) for place, n in enumerate(order))
                    rows = [(slot, n + 1, int(at * 1000), at, gauges[n % len(gauges)]) for n, at in times]
                    insert_new(db, samples, SampleRow._fields, rows)
                    continue
                # The database copies the first slot far sooner than it takes new rows.
                own = case(dict(enumerate(gauges)), value=(c.node_id - 1) % len(gauges))
                later = select(
                    c.slot + step, c.node_id, c.sent_ms + step * SLOT_S * 1000, c.at + step * SLOT_S, own
                )
                copies = later.where(c.slot == first_slot).order_by(c.at)
                db.execute(insert(samples).from_select(SampleRow._fields, copies))

    def serve(self, *options: str) -> programs.Program:
        if self._url:  # what filling it has left to do is no cost of the run
            with self.context.database.read() as db:
                db.execute(text("VACUUM ANALYZE"))
                db.execute(text("CHECKPOINT"))
        self.context.database.engine.dispose()
        os.sync()
        server = self._stack.enter_context(programs.wavewatch(self._folder, self._url, *options))
        server.token = self._viewer
        self._programs.append(server)
        return server

    def start_compaction(self) -> None:
        with self.context.database.write() as db:
            db.execute(update(work).where(work.c.task == _COMPACT).values(due_at=0))

    def cpu_s(self) -> float:
        return sum(program.cpu_s() for program in self._programs)

    def memory_bytes(self) -> int:
        return sum(program.memory_bytes() for program in self._programs)

    def compacted_reports(self) -> int:
        with self.context.database.read() as db:
            return int(db.scalar(select(func.sum(chunks.c.point_count))) or 0)

    def stored_reports(self) -> int:
        """Compacted or not, each once. It is one statement, since compaction may be going on."""
        c = compactions.c
        merged = exists().where(
            c.hour == samples.c.slot // SLOTS_PER_HOUR,
            c.next_node_id.is_(None) | (c.next_node_id > samples.c.node_id),
        )
        waiting = select(func.count()).select_from(samples).where(~merged).scalar_subquery()
        compacted = select(func.coalesce(func.sum(chunks.c.point_count), 0)).scalar_subquery()
        with self.context.database.read() as db:
            return int(db.scalar(select(compacted + waiting * load.GPUS_PER_NODE)))

    def chunk_bytes(self) -> int:
        """The table's pages and its indexes'."""
        pages = "SELECT sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name = 'chunks'"
        with self.context.database.read() as db:
            return db.scalar(text("SELECT pg_total_relation_size('chunks')" if self._url else pages))


def _arrival(reel: load.Reel, number: int, at: float) -> Push:
    return Push(number + 1, reel.packed(number, at), at)


@contextmanager
def site(folder: Path, database: str) -> Iterator[Site]:
    with ExitStack() as stack:
        yield Site(folder, stack, database)

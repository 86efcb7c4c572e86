"""Each node's newest pulse: a cache of the recent batches, and of what was saved from older ones."""

import threading
from collections.abc import Iterable

import msgspec
from sqlalchemy import Connection, bindparam, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.nodes.batches import Entry, unpack_batch
from wavewatch.app.nodes.gpu_columns import Columns, GpuColumns
from wavewatch.app.nodes.stored_pulse import StoredPulse, unpack_pulse
from wavewatch.app.nodes.summaries import summarise
from wavewatch.app.nodes.tables import nodes, pulse_batches

_BATCHES_AT_ONCE = 8
_ID = pulse_batches.c.id
_ENDS = select(select(func.min(_ID)).scalar_subquery(), select(func.max(_ID)).scalar_subquery())
_ENROLLED = select(func.count()).select_from(nodes)
_RETIRED = select(nodes.c.id).where(nodes.c.retired_at >= 0)
_BATCHES = select(_ID, pulse_batches.c.pulses).where(_ID.in_(bindparam("ids", expanding=True))).order_by(_ID)
_BATCHES = _BATCHES.execution_options(blobs=True)


class PulseCache:
    def __init__(self, context: Context) -> None:
        self._database, self._clock, self._stepped_s = context.database, context.now, context.now.stepped_s
        self._pulses: dict[int, StoredPulse] = {}
        self._names: dict[int, str] = {}
        self._enrolment: object = None
        self._columns: GpuColumns | None = None  # until somebody asks
        self._newest_id = 0
        # Ids are given out before their commit, so a lower one can appear after a higher one.
        self._missing_ids: set[int] = set()
        self._lock = threading.Lock()
        self._read_batches()
        self._clock.saw(max((each.at for each in self._pulses.values()), default=0))

    def get(self, node_id: int) -> StoredPulse | None:
        return self._pulses.get(node_id)

    def everything(self) -> dict[int, StoredPulse]:
        return self._pulses.copy()

    def put(self, node_id: int, stored: StoredPulse) -> None:
        with self._lock:
            known = self._pulses.get(node_id)
            if known is None or stored.at >= known.at:
                self._set(node_id, stored)

    def adopt(self, batch_id: int, entries: Iterable[Entry]) -> None:
        """A batch that this process has committed, and need not read back."""
        with self._lock:
            if batch_id > self._newest_id or batch_id in self._missing_ids:
                self._expect(batch_id)
                self._take(batch_id, entries)

    def refresh(self, own_batches_only: bool = False) -> "PulseCache":
        """Takes in all that any process has committed by now. Use `latest_pulses`, which calls it."""
        self._follow_clock()
        if not own_batches_only:
            self._read_batches()
        return self

    def _follow_clock(self) -> None:
        self._clock()
        with self._lock:
            step_s, self._stepped_s = self._clock.stepped_s - self._stepped_s, self._clock.stepped_s
            for node_id, pulse in self._pulses.items() if step_s else ():
                self._set(node_id, msgspec.structs.replace(pulse, at=pulse.at + step_s))

    def _read_batches(self) -> None:
        with self._lock, self._database.read(reserved=True) as db:
            oldest_id, newest_id = db.execute(_ENDS).one()
            if oldest_id is None:
                return
            trimmed = {each for each in self._missing_ids if each < oldest_id}
            if trimmed or oldest_id > self._newest_id + 1:
                self._load_saved(db)
                self._missing_ids -= trimmed
                self._newest_id = max(self._newest_id, oldest_id - 1)
            self._expect(newest_id)
            wanted = sorted(self._missing_ids)
            for start in range(0, len(wanted), _BATCHES_AT_ONCE):
                for batch_id, packed in db.execute(
                    _BATCHES, {"ids": wanted[start : start + _BATCHES_AT_ONCE]}
                ):
                    self._take(batch_id, unpack_batch(packed))

    def columns(self, gauge: str, now: float) -> Columns:
        """Of the nodes that are not retired, in the order of their enrolment."""
        with self._database.read() as db:
            enrolment = db.scalar(_ENROLLED), set(db.scalars(_RETIRED))  # a node is never renamed or removed
            if enrolment != self._enrolment:
                rows = sorted((row.id, row.name) for row in db.execute(select(nodes.c.id, nodes.c.name)))
                self._names, self._enrolment = (
                    {key: name for key, name in rows if key not in enrolment[1]},
                    enrolment,
                )
        with self._lock:
            if self._columns is None or self._columns.names is not self._names:
                self._columns = GpuColumns(self._names, self._pulses)
            return self._columns.columns(gauge, now)

    def _set(self, node_id: int, stored: StoredPulse) -> None:
        self._pulses[node_id] = stored
        if self._columns and not self._columns.update(node_id, stored):
            self._columns = None

    def _expect(self, batch_id: int) -> None:
        self._missing_ids.update(range(self._newest_id + 1, batch_id + 1))
        self._newest_id = max(self._newest_id, batch_id)

    def _take(self, batch_id: int, entries: Iterable[Entry]) -> None:
        self._missing_ids.discard(batch_id)
        for node_id, age_s, stored in entries:
            known = self._pulses.get(node_id)
            # Whoever stored it has chosen between boots. Two servers can still commit out of order.
            if (
                not known
                or known.boot != stored.boot
                or known.body == stored.body
                or stored.supersedes(known, age_s)
            ):
                self._set(node_id, stored)

    def _load_saved(self, db: Connection) -> None:
        saved = select(nodes.c.id, nodes.c.last_pulse_at, nodes.c.last_pulse)
        for node_id, at, body in db.execute(saved.where(nodes.c.last_pulse.is_not(None))):
            known = self._pulses.get(node_id)
            if known is None or at > known.at:
                self._set(node_id, summarise(node_id, at, unpack_pulse(body), body))


def latest_pulses(context: Context) -> PulseCache:
    """The only way to the cache, so that nobody reads it out of date."""
    return context.instance(PulseCache).refresh()

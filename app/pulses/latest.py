"""Each node's newest pulse: a cache of the pulses table."""

import functools
import threading
import time
from collections import deque
from typing import NamedTuple

import msgspec
import zstandard
from sqlalchemy import ColumnElement, Connection, func, select

from wavewatch.app.core.database import Database
from wavewatch.app.nodes.tables import nodes
from wavewatch.app.pulses.tables import SLOT_S, pulses
from wavewatch.model.messages import PulseMessage

_MISSED_PULSES = 3
_SLOTS_AT_START = 18
_LONGEST_COMMIT_S = 3


def unpack_pulse(body: bytes) -> PulseMessage:
    return msgspec.json.decode(zstandard.decompress(body), type=PulseMessage)


_unpack_recent = functools.lru_cache(maxsize=256)(unpack_pulse)


class Heard(NamedTuple):
    at: float
    sent_at: float  # by the node's clock
    interval_s: float
    body: bytes

    def message(self) -> PulseMessage:
        return _unpack_recent(self.body)

    def supersedes(self, known: "Heard | None", age_s: float) -> bool:
        """A pulse that the network has held up or doubled was sent just before the one that is known.

        One that was sent long before it, yet waited in no spool, means that the node's clock was set back.
        """
        if known is None:
            return True
        behind_s = known.sent_at - self.sent_at
        set_back = behind_s > 2 * max(known.interval_s, SLOT_S) and not age_s
        return self.at >= known.at and (behind_s < 0 or set_back)

    def is_stale(self, now: float) -> bool:
        return now - self.at > max(_MISSED_PULSES * self.interval_s, 5)


class Latest:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._heard: dict[int, Heard] = {}
        self._cursors: deque[tuple[float, int]] = deque()
        self._lock = threading.Lock()
        with database.read() as db:
            saved = select(nodes.c.id, nodes.c.last_pulse_at, nodes.c.last_pulse)
            for node_id, at, body in db.execute(saved.where(nodes.c.last_pulse.is_not(None))):
                self._take(node_id, at, body)
            self._cursors.append((time.monotonic(), db.scalar(select(func.max(pulses.c.id))) or 0))
            newest_slot = db.scalar(select(func.max(pulses.c.slot))) or 0
            self._load(db, pulses.c.slot > newest_slot - _SLOTS_AT_START)

    def get(self, node_id: int) -> Heard | None:
        return self._heard.get(node_id)

    def everything(self) -> dict[int, Heard]:
        return self._heard.copy()

    def put(self, node_id: int, heard: Heard) -> None:
        known = self._heard.get(node_id)
        if known is None or heard.at >= known.at:
            self._heard[node_id] = heard

    def refresh(self) -> None:
        """Takes in what other processes have written."""
        if not self._database.shared:
            return
        with self._lock, self._database.read() as db:
            # Ids are given out before their commit, so a lower one can appear after a higher one.
            now = time.monotonic()
            while len(self._cursors) > 1 and now - self._cursors[1][0] > _LONGEST_COMMIT_S:
                self._cursors.popleft()
            newest = self._load(db, pulses.c.id > self._cursors[0][1])
            self._cursors.append((now, max(newest, self._cursors[-1][1])))

    def _load(self, db: Connection, recent: ColumnElement[bool]) -> int:
        newest = 0
        query = select(pulses.c.id, pulses.c.node_id, pulses.c.at, pulses.c.body).where(recent)
        for row_id, node_id, at, body in db.execute(
            query.order_by(pulses.c.slot.desc(), pulses.c.sent_ms.desc())
        ):
            newest = max(newest, row_id)
            self._take(node_id, at, body)
        return newest

    def _take(self, node_id: int, at: float, body: bytes) -> None:
        known = self._heard.get(node_id)
        if known is None or (at >= known.at and body != known.body):
            message = unpack_pulse(body)
            heard = Heard(at, message.at, message.pulse.interval_s, body)
            if heard.supersedes(known, message.age_s):
                self._heard[node_id] = heard

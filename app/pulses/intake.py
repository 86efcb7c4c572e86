"""Stores a batch of pulses in one transaction, with the work that they cause."""

from collections.abc import Sequence
from typing import NamedTuple

import zstandard
from sqlalchemy import Connection, select

from wavewatch.app.captures.requests import waiting_requests
from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import upsert
from wavewatch.app.incidents.triggers import Concerns, concerns_in, schedule_judging
from wavewatch.app.jobs.membership import update_membership
from wavewatch.app.nodes.tables import nodes
from wavewatch.app.pulses.latest import Heard
from wavewatch.app.pulses.tables import SLOT_S, pulses
from wavewatch.model.messages import PulseMessage, Reply

_JUDGING_TAKES_S = 1.0
_RECHECK_EVERY = 30  # pulses; another server process may have changed what this one remembers


class Arrival(NamedTuple):
    node_id: int
    message: PulseMessage
    body: bytes
    received_at: float


class _Remembered(NamedTuple):
    processes: int  # a hash of the boot, and of the processes with their jobs
    pulses_left: int


class Intake:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._remembered: dict[int, _Remembered] = {}

    def store(self, arrivals: Sequence[Arrival]) -> list[Reply]:
        context, now = self._context, self._context.now()
        heard = [self._heard(arrival) for arrival in arrivals]
        rows = [_row(arrival, each) for arrival, each in zip(arrivals, heard, strict=True)]
        present: dict[int, tuple[Arrival, Heard]] = {}
        for arrival, each in zip(arrivals, heard, strict=True):
            known = (
                present[arrival.node_id][1]
                if arrival.node_id in present
                else context.latest.get(arrival.node_id)
            )
            if each.supersedes(known, arrival.message.age_s):
                present[arrival.node_id] = (arrival, each)
        concerns: dict[int, Concerns] = {}
        remembered, unknown_boot = {}, set()
        with context.database.write() as db:
            db.execute(upsert(db, pulses).on_conflict_do_nothing(), rows)
            for node_id, (arrival, each) in sorted(present.items()):
                remembered[node_id], changed = self._remember(arrival)
                if changed:
                    update_membership(db, node_id, arrival.message, each.at)
                    if not _knows_boot(db, node_id, arrival.message.boot):
                        unknown_boot.add(node_id)
                if not each.is_stale(now):
                    concerns[node_id] = concerns_in(node_id, arrival.message, context.settings.timings)
            scheduled = schedule_judging(db, concerns.values(), now)
            requests = waiting_requests(db)
            for node_id, (_, each) in present.items():
                context.latest.put(node_id, each)  # before the commit, so that the judge never finds less
        self._remembered |= remembered
        if scheduled:
            context.work_waits.set()
        return [
            Reply(
                requests=requests.get(node_id, ()),
                send_inventory=node_id in unknown_boot,
                ask_again_s=_JUDGING_TAKES_S if node_id in concerns and concerns[node_id].new else None,
            )
            for node_id, *_ in arrivals
        ]

    def _heard(self, arrival: Arrival) -> Heard:
        message = arrival.message
        age_s = min(max(message.age_s, 0), arrival.received_at)
        body = self._compressor.compress(arrival.body)
        return Heard(arrival.received_at - age_s, message.at, message.pulse.interval_s, body)

    def _remember(self, arrival: Arrival) -> tuple[_Remembered, bool]:
        message, known = arrival.message, self._remembered.get(arrival.node_id)
        processes = hash((message.boot, *((p.pid, p.start_ticks, p.job) for p in message.pulse.processes)))
        if known and known.processes == processes and known.pulses_left:
            return _Remembered(processes, known.pulses_left - 1), False
        return _Remembered(processes, _RECHECK_EVERY), True


def _row(arrival: Arrival, heard: Heard) -> dict[str, object]:
    # The slot must be the same for a repeat, so it follows the node's clock, set right in coarse steps.
    sent = arrival.message.at
    corrected = sent + round((heard.at - sent) / 60) * 60
    return {
        "slot": int(corrected // SLOT_S),
        "node_id": arrival.node_id,
        "sent_ms": int(sent * 1000),
        "at": heard.at,
        "body": heard.body,
    }


def _knows_boot(db: Connection, node_id: int, boot: str) -> bool:
    return bool(db.scalar(select(nodes.c.boot).where(nodes.c.id == node_id)) == boot)

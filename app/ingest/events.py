"""Stores the events that drivers have reported."""

import msgspec
from sqlalchemy import Connection, exists, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import upsert
from wavewatch.app.judging.triggers import JUDGE_NODE
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.tables import events, nodes
from wavewatch.app.work.queue import schedule
from wavewatch.diagnosis.hardware_faults import is_hardware_fault
from wavewatch.model.events import EVENT_LIFE_S, Event
from wavewatch.model.messages import EventsMessage

_SAME_EVENT_WITHIN_S = 5


def store_events(context: Context, node_id: int, message: EventsMessage) -> None:
    latest, now = latest_pulses(context).get(node_id), context.now()
    pulse = latest and latest.by_boot().get(message.boot, latest)
    clock_error_s = pulse.at - pulse.sent_at if pulse else now - message.at
    times = [min(max((event.at or message.at) + clock_error_s, 0), now) for event in message.events]
    if not times:
        return
    with context.database.write() as db:
        rows = [
            {
                "node_id": node_id,
                "message_id": message.id,
                "position": position,
                "at": at,
                "active_since": now if _is_news(db, node_id, message, event, at) else None,
                "record_due_at": 0 if is_hardware_fault(event) else None,
                "boot": message.boot,
                "origin": message.origin,
                "severity": event.severity,
                "pci_address": event.pci_address,
                "event": msgspec.json.encode(event),
            }
            for position, (event, at) in enumerate(zip(message.events, times, strict=True))
        ]
        db.execute(upsert(db, events).on_conflict_do_nothing(), rows)
        schedule(db, JUDGE_NODE, str(node_id), now)
    context.work_waits.set()


def _is_news(db: Connection, node_id: int, message: EventsMessage, event: Event, at: float) -> bool:
    """However long it waited in the spool. But an agent that starts reads the log's old events too."""
    if message.at - (event.at or message.at) < EVENT_LIFE_S.get(event.severity, 0):
        return event.severity != "info"
    if event.severity != "critical":
        return False
    c = events.c
    stored = exists().where(
        c.node_id == node_id,
        c.at.between(at - _SAME_EVENT_WITHIN_S, at + _SAME_EVENT_WITHIN_S),
        c.severity == "critical",
    )
    while_the_agent_was_down = select(nodes.c.id).where(
        nodes.c.id == node_id, nodes.c.enrolled_at < at, ~stored
    )
    return db.scalar(while_the_agent_was_down) is not None

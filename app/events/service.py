"""Stores and lists driver events."""

import msgspec
from sqlalchemy import select

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Listing, Window, matching, page
from wavewatch.app.core.schema import Row, upsert
from wavewatch.app.events.tables import events
from wavewatch.app.incidents.triggers import JUDGE_NODE
from wavewatch.app.nodes.tables import nodes
from wavewatch.app.work.queue import schedule
from wavewatch.model.common import Origin, Severity, record
from wavewatch.model.events import Event
from wavewatch.model.messages import EventsMessage


@record
class NodeEvent(Event):
    id: int
    node: str
    origin: Origin


def store_events(context: Context, node_id: int, message: EventsMessage) -> None:
    context.latest.refresh()
    now, heard = context.now(), context.latest.get(node_id)
    clock_error_s = heard.at - heard.sent_at if heard else now - message.at
    rows = [
        {
            "node_id": node_id,
            "message_id": message.id,
            "position": position,
            "at": min(max((event.at or message.at) + clock_error_s, 0), now),
            "boot": message.boot,
            "origin": message.origin,
            "severity": event.severity,
            "pci_address": event.pci_address,
            "event": msgspec.json.encode(event),
        }
        for position, event in enumerate(message.events)
    ]
    if rows:
        with context.database.write() as db:
            db.execute(upsert(db, events).on_conflict_do_nothing(), rows)
            schedule(db, JUDGE_NODE, str(node_id), now)
        context.work_waits.set()


def list_events(
    context: Context,
    window: Window,
    node: str | None = None,
    pci_address: str | None = None,
    severity: Severity | None = None,
) -> Listing[NodeEvent]:
    query = select(events, nodes.c.name).join_from(events, nodes)
    query = matching(
        query, (nodes.c.name, node), (events.c.pci_address, pci_address), (events.c.severity, severity)
    )
    with context.database.read() as db:
        return page(db, query, events.c.id, window, _node_event)


def _node_event(row: Row) -> NodeEvent:
    known = {"id": row.id, "node": row.name, "origin": row.origin, "at": row.at}
    return msgspec.convert(msgspec.json.decode(row.event) | known, NodeEvent)

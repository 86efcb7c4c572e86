"""Copies the driver's hardware faults to the records of their cards, before the events expire."""

import msgspec
from sqlalchemy import Connection, exists, select, update

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.nodes.record_tables import gpu_faults, gpu_placements
from wavewatch.app.nodes.records.faults import add_symptom, latest_fault, symptoms_of
from wavewatch.app.nodes.records.health import save_health
from wavewatch.app.nodes.records.schemas import Symptom
from wavewatch.app.nodes.tables import events, nodes
from wavewatch.diagnosis.driver_events import event_name
from wavewatch.diagnosis.hardware_faults import SAME_FAULT_S, anonymous_lines, is_hardware_fault
from wavewatch.model.events import Event

_AT_ONCE = 10  # pulses wait behind each transaction
_INVENTORY_WITHIN_S = 600
_AGAIN_S = 60
_c, _p = events.c, gpu_placements.c


def record_events(context: Context) -> bool:
    """Whether more may be waiting."""
    now = context.now()
    due = select(_c.id).where(_c.record_due_at <= now).order_by(_c.record_due_at, _c.id)
    with context.database.read() as db:
        ids = db.scalars(due.limit(_AT_ONCE)).all()
    if not ids:
        return False
    query = select(events, nodes.c.boot.label("node_boot")).join_from(events, nodes)
    query = query.where(_c.id.in_(ids), _c.record_due_at <= now).with_for_update(of=events)
    with context.database.write() as db:
        for row in db.execute(query.order_by(_c.at, _c.id)).all():
            event = msgspec.json.decode(row.event, type=Event)
            placement = _placement(db, row, event) if is_hardware_fault(event) else None
            if placement:
                _record(db, placement, row, event)
                save_health(context, db, placement)
            # After a reboot, events can come before the inventory that says which card is there now.
            early = not placement and row.boot != row.node_boot and now - row.at < _INVENTORY_WITHIN_S
            again = now + _AGAIN_S if early else None
            db.execute(update(events).where(_c.id == row.id).values(record_due_at=again))
    return len(ids) == _AT_ONCE


def _placement(db: Connection, row: Row, event: Event) -> Row | None:
    """The card that had the address then. None where that is not certain, as for another machine's event."""
    in_slot = select(gpu_placements).where(_p.node_id == row.node_id, _p.pci_address == row.pci_address)
    cards = db.execute(in_slot.order_by(_p.listed_at.desc(), _p.id.desc())).all()
    if event.gpu_uuid:
        return next((each for each in cards if each.identity == event.gpu_uuid), None)
    if of_the_boot := [each for each in cards if row.boot in (each.boot, each.first_boot)]:
        return next((each for each in of_the_boot if each.since <= row.at), of_the_boot[-1])
    return next((each for each in cards if each.since <= row.at < each.listed_at), None)


def _record(db: Connection, placement: Row, row: Row, event: Event) -> None:
    name = event_name(event)[:80] + " event" * (event.code is None)  # a check can have the same name
    symptom = Symptom(name=name, text=event.meaning[:300], at=row.at, count=event.count)
    # A fault that comes back after a reboot is a new one.
    same_boot = gpu_faults.c.boot.is_(None) | (gpu_faults.c.boot == row.boot)
    fault = latest_fault(db, placement, row.at, same_boot)
    if fault and row.at - fault.last_at > SAME_FAULT_S and not _still_lasts(db, fault, symptom):
        fault = None
    add_symptom(db, placement, fault, symptom, anonymous_lines(event), boot=row.boot)


def _still_lasts(db: Connection, fault: Row, symptom: Symptom) -> bool:
    """A card that stays broken can log the same line again at any time."""
    c = incidents.c
    is_open = exists().where(
        c.id == fault.incident_id, c.resolved_at.is_(None) | (c.resolved_at > symptom.at)
    )
    return symptom.name in [each.name for each in symptoms_of(fault)] and bool(db.scalar(select(is_open)))

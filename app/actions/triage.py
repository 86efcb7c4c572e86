"""What an operator does with an open incident."""

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, update

from wavewatch.app.access import audit
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict, Forbidden, NotFound
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents import timeline
from wavewatch.app.incidents.records import IncidentRecord, find_incidents
from wavewatch.app.incidents.scoped import is_visible
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.judging.capture_requests import withdraw_automatic
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.app.nodes.service import find_node
from wavewatch.app.nodes.tables import events, gpus
from wavewatch.app.rules.schemas import Strict, Words

_ENDED_BY_ACCEPTING = ("driver-fault", "driver-warning", "gpu-missing")


class ResolutionNote(Strict):
    note: Words = Field(description="Why it is resolved, for the timeline and the audit log.")


def acknowledge(
    context: Context, scope: Scope, actor: str, incident_id: int, acknowledged: bool = True
) -> None:
    """Somebody is on it, so it neither alerts nor escalates, unless it gets worse."""
    now = context.now()
    with timeline.writing(context) as db:
        incident = open_incident(db, incident_id, is_visible(scope))
        if scope.limited and incident.kind != "job":
            raise Forbidden("only an operator can acknowledge a fault of a GPU or a node")
        if (incident.acknowledged_by is not None) == acknowledged:
            return
        at, by, reconciler = (
            now if acknowledged else None,
            actor if acknowledged else None,
            Reconciler(context, db),
        )
        reconciler.change(incident_id, acknowledged_at=at, acknowledged_by=by, updated_at=now)
        kind = "acknowledged" if acknowledged else "unacknowledged"
        did = "acknowledged it" if acknowledged else "took the acknowledgement back"
        reconciler.log(incident_id, kind, f"{actor} {did}.")
        reconciler.schedule_alerts()
        audit.note(db, now, actor, f"incident.{kind}", f"incident {incident_id}")


def escalate(context: Context, actor: str, incident_id: int) -> None:
    """Alerts now, whatever holds it back. A second click sends no second alert."""
    with timeline.writing(context) as db:
        incident = open_incident(db, incident_id)
        if incident.escalated_at is None or incident.acknowledged_by is not None:
            Reconciler(context, db).escalate(incident, f"{actor} escalated it.")
            audit.note(db, context.now(), actor, "incident.escalated", f"incident {incident_id}")


def resolve(context: Context, actor: str, incident_id: int, note: str) -> None:
    """A group's incidents resolve with it, and so do the GPUs of a node that failed together."""
    with timeline.writing(context) as db:
        reconciler, waiting = Reconciler(context, db), [open_incident(db, incident_id)]
        while waiting:
            incident = waiting.pop()
            folded = find_incidents(
                db, incidents.c.folded_into == incident.id, incidents.c.resolved_at.is_(None)
            )
            waiting += [each for each in folded if incident.kind in ("fleet", each.kind)]
            if incident.kind == "gpu":
                _accept_gpu(db, incident)
            mute = incident.kind != "fleet" and incident.check_name not in _ENDED_BY_ACCEPTING
            withdraw_automatic(db, incident.id, context.now(), "an operator resolved the incident")
            reconciler.resolve(incident, "by-operator", f"{actor} resolved it: {note}", mute)
        audit.note(db, context.now(), actor, "incident.resolved", f"incident {incident_id}: {note}")


def _accept_gpu(db: Connection, incident: IncidentRecord) -> None:
    """Its events so far are dealt with, and the node no longer needs it if it is missing."""
    node_id, address = find_node(db, incident.node or "").id, incident.device
    its_events = update(events).where(events.c.node_id == node_id, events.c.pci_address == address)
    db.execute(its_events.where(events.c.active_since.is_not(None)).values(active_since=None))
    if incident.check_name == "gpu-missing":
        missing = update(gpus).where(gpus.c.node_id == node_id, ~gpus.c.present)
        db.execute(
            (missing.where(gpus.c.pci_address == address) if address else missing).values(expected=False)
        )


def open_incident(db: Connection, incident_id: int, *conditions: ColumnElement[bool]) -> IncidentRecord:
    for incident in find_incidents(db, incidents.c.id == incident_id, *conditions):
        if incident.resolved_at is not None:
            raise Conflict(f"incident {incident_id} is resolved")
        return incident
    raise NotFound(f"there is no incident {incident_id}")

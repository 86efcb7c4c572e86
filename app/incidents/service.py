"""Looks incidents up."""

from typing import Literal

from sqlalchemy import select

from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import Listing, Window, matching, page
from wavewatch.app.incidents.lifecycle import ranks_of
from wavewatch.app.incidents.schemas import Incident, IncidentDetail, LogEntry, incident_fields
from wavewatch.app.incidents.tables import incident_log, incidents

State = Literal["open", "resolved"]


def list_incidents(
    context: Context,
    window: Window,
    state: State | None = None,
    job_id: int | None = None,
    node: str | None = None,
    gpu: str | None = None,
) -> Listing[Incident]:
    c, now = incidents.c, context.now()
    query = select(*(column for column in c if column is not c.ranks))
    query = matching(query, (c.job_id, job_id), (c.node, node), (c.gpu, gpu))
    if state:
        query = query.where(c.resolved_at.is_(None) if state == "open" else c.resolved_at.is_not(None))
    with context.database.read() as db:
        return page(db, query, c.id, window, lambda row: Incident(**incident_fields(row, now)))


def get_incident(context: Context, incident_id: int) -> IncidentDetail:
    log = incident_log.c
    with context.database.read() as db:
        row = db.execute(select(incidents).where(incidents.c.id == incident_id)).first()
        entries = db.execute(
            select(log.at, log.kind, log.text).where(log.incident_id == incident_id).order_by(log.id)
        )
        timeline = tuple(LogEntry(**entry._mapping) for entry in entries)
    if row is None:
        raise NotFound(f"there is no incident {incident_id}")
    return IncidentDetail(**incident_fields(row, context.now()), ranks=ranks_of(row), timeline=timeline)

"""Looks incidents up."""

from dataclasses import fields

from sqlalchemy import ColumnElement, select

from wavewatch.app.captures.host import host_of_incident
from wavewatch.app.captures.probes import probed_counts
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import Listing, Window, page
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents.filters import IncidentFilter
from wavewatch.app.incidents.schemas import (
    Incident,
    IncidentDetail,
    LogEntry,
    SuspectRank,
    ranks_of,
    stacks_of,
)
from wavewatch.app.incidents.scoped import is_visible, scoped_entry, scoped_incidents
from wavewatch.app.incidents.tables import incident_log, incidents
from wavewatch.model.jobs import Rank


def list_incidents(
    context: Context,
    scope: Scope,
    window: Window,
    wanted: IncidentFilter | None = None,
    *conditions: ColumnElement[bool],
) -> Listing[Incident]:
    c, now = incidents.c, context.now()
    query = select(*(column for column in c if column.name not in ("ranks", "stacks")))
    query = query.where(is_visible(scope), *conditions)
    query = wanted.apply(query, scope) if wanted else query
    with context.database.read() as db:
        rows = page(db, query, c.id, window, lambda row: row)
        return Listing(scoped_incidents(db, scope, rows.items, now), rows.next)


def get_incident(context: Context, scope: Scope, incident_id: int, whole: bool = True) -> IncidentDetail:
    """Unless `whole`, it lacks `ranks` and `host`, which grow with the job."""
    c, log = incidents.c, incident_log.c
    with context.database.read() as db:
        row = db.execute(select(incidents).where(c.id == incident_id, is_visible(scope))).first()
        if row is None:
            raise NotFound(f"there is no incident {incident_id}")
        entries = db.execute(
            select(log.at, log.kind, log.text).where(log.incident_id == incident_id).order_by(log.id)
        ).all()
        (incident,), ranks = (
            scoped_incidents(db, scope, [row], context.now()),
            ranks_of(row.ranks) if whole else (),
        )
        timeline = (scoped_entry(scope, incident, LogEntry(**entry._mapping)) for entry in entries)
        host = host_of_incident(db, incident_id, _capture_of(incident.suspect, ranks)) if whole else None
        if whole and row.stacks and not (host and host.communicators):
            host = probed_counts(db, row.job_id, row.since, row.resolved_at or 1e18) or host
        folded = db.scalars(
            select(c.id).where(c.folded_into == incident_id, is_visible(scope)).order_by(c.id)
        )
        return IncidentDetail(
            **{each.name: getattr(incident, each.name) for each in fields(incident)},
            ranks=ranks,
            timeline=tuple(filter(None, timeline)),
            host=host,
            folded=tuple(folded),
            stacks=stacks_of(row.stacks),
        )


def _capture_of(suspect: SuspectRank | None, ranks: tuple[Rank, ...]) -> int | None:
    its = (each for each in ranks if suspect and (each.node, each.process.pid) == (suspect.node, suspect.pid))
    return next((int(each.capture.id) for each in its if each.capture), None)

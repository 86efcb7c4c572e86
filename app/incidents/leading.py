"""Lists of incidents with one entry for each cause: what is folded into an entry is part of it."""

from collections import defaultdict
from dataclasses import fields

from sqlalchemy import ColumnElement, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Listing, Window
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents.filters import IncidentFilter
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.incidents.scoped import is_visible
from wavewatch.app.incidents.service import list_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.model.common import record


@record
class LeadingIncident(Incident):
    folded: tuple[int, ...] = ()  # the incidents that have this one as their cause


def leads(scope: Scope, wanted: IncidentFilter, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """One whose cause the caller may not see, or that the filter leaves out, stands for itself."""
    c, folded = incidents.c, incidents.alias().c
    causes = select(c.id).where(c.id.in_(select(folded.folded_into).where(folded.folded_into >= 0)))
    listed = wanted.apply(causes.where(is_visible(scope), *conditions), scope).correlate(None)
    return c.folded_into.is_(None) | c.folded_into.not_in(listed)


def list_leading(
    context: Context, scope: Scope, window: Window, wanted: IncidentFilter, *conditions: ColumnElement[bool]
) -> Listing[LeadingIncident]:
    found = list_incidents(context, scope, window, wanted, leads(scope, wanted, *conditions), *conditions)
    return Listing(with_folded(context, scope, found.items), found.next)


def with_folded(context: Context, scope: Scope, found: list[Incident]) -> list[LeadingIncident]:
    c, folded = incidents.c, defaultdict[int, list[int]](list)
    query = select(c.folded_into, c.id).where(c.folded_into.in_([each.id for each in found]))
    with context.database.read() as db:
        for cause, incident_id in db.execute(query.where(is_visible(scope)).order_by(c.id)).all():
            folded[cause].append(incident_id)
    names = [each.name for each in fields(Incident)]
    return [
        LeadingIncident(**{name: getattr(each, name) for name in names}, folded=tuple(folded[each.id]))
        for each in found
    ]

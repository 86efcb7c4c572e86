"""Lists of incidents with one entry for each cause: what is folded into an entry is part of it."""

from dataclasses import dataclass, fields

from sqlalchemy import ColumnElement, Connection, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Listing, Window
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents.filters import IncidentFilter
from wavewatch.app.incidents.lost_time import COLUMNS, gpu_hours_lost
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.incidents.scoped import is_visible
from wavewatch.app.incidents.service import list_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.model.common import record


@dataclass
class Folded:
    """The incidents that have one cause."""

    count: int = 0
    first: int | None = None
    gpu_hours: float = 0  # that their jobs have lost
    gpu_count: int = 0  # of their jobs


@record
class LeadingIncident(Incident):
    folded: Folded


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
    with context.database.read() as db:
        costs = folded_costs(db, scope, [each.id for each in found], context.now())
    names = [each.name for each in fields(Incident)]
    return [
        LeadingIncident(**{name: getattr(each, name) for name in names}, folded=costs.get(each.id, Folded()))
        for each in found
    ]


def folded_costs(db: Connection, scope: Scope, causes: list[int], now: float) -> dict[int, Folded]:
    """By cause. A job can be folded into its node's incident, and that into a group."""
    c, below = incidents.c, incidents.alias().c
    tree = select(c.folded_into.label("cause"), c.id).where(c.folded_into.in_(causes)).cte(recursive=True)
    tree = tree.union(select(tree.c.cause, below.id).where(below.folded_into == tree.c.id))
    members = select(tree.c.cause).where(c.id == tree.c.id, is_visible(scope))
    counts = members.add_columns(func.count(), func.min(c.id)).group_by(tree.c.cause)
    found = {cause: Folded(count, first) for cause, count, first in db.execute(counts).all()}
    of_jobs = members.add_columns(*COLUMNS).where(c.kind == "job")
    for row in db.execute(of_jobs).all() if found else ():
        found[row.cause].gpu_hours += gpu_hours_lost(row, now)
        found[row.cause].gpu_count += row.gpu_count
    return found

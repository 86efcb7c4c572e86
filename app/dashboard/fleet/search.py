"""Finds things by a part of their name: a few of each kind with their counts, or all of one kind."""

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import OptionalWindow, page_of
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet import search_nodes, search_tables
from wavewatch.app.dashboard.fleet.index import FleetIndex
from wavewatch.app.dashboard.fleet.schemas import Found, HitKind, Hits

_MOST_OF_A_KIND, _ON_A_PAGE = 20, 100


def search(context: Context, scope: Scope, text: str, kind: HitKind | None, window: OptionalWindow) -> Hits:
    text, first = text.strip(), int(window.cursor or 0)
    if not text:
        return Hits([], None, {})
    span = slice(first, first + (window.limit or _ON_A_PAGE)) if kind else slice(0, _MOST_OF_A_KIND)
    found: dict[HitKind, Found] = {}
    if finders := {name: find for name, find in search_nodes.FINDERS.items() if kind in (None, name)}:
        fleet = search_nodes.Fleet(context, scope, context.instance(FleetIndex).inventories(context)[0])
        found |= {name: find(fleet, text.lower(), span) for name, find in finders.items()}
    with context.database.read() as db:
        for name, query in search_tables.FINDERS.items():
            if kind in (None, name):
                found[name] = query(db, scope, text, span)
    counts = {name: each.total for name, each in found.items() if each.total}
    hits = [hit for each in found.values() for hit in each.hits]
    if kind:
        return Hits(hits, str(span.stop) if span.stop < counts.get(kind, 0) else None, counts)
    # A number is found in many a UUID, so what it names exactly comes first.
    hits.sort(
        key=lambda hit: (hit.name.lower() != text.lower() and hit.kind != "incident", hit.kind == "gpu")
    )
    shown = page_of(hits, window)
    return Hits(shown.items, shown.next, counts)

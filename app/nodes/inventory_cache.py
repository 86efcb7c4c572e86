"""A digest of each node's inventory. A large fleet's are 100 MB, so only the new ones are read."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import bindparam, func, select

from wavewatch.app.core.chunks import in_chunks
from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.nodes.tables import nodes

_Digest = TypeVar("_Digest")
_NODES_AT_ONCE = 100
_c = nodes.c
_TOTALS = select(func.count(), func.sum(_c.id), func.sum(_c.inventory_number)).where(_c.retired_at.is_(None))
_NUMBERS = select(_c.id, _c.inventory_number).where(_c.retired_at.is_(None))
_ROWS = select(_c.id, _c.name, _c.origin, _c.consent, _c.labels, _c.inventory, _c.inventory_number)
_ROWS = _ROWS.where(_c.id.in_(bindparam("ids", expanding=True))).execution_options(blobs=True)


class Totals(NamedTuple):
    """Of the nodes that are not retired. They change when one enrols, retires or sends an inventory."""

    nodes: int
    ids: int | None
    inventories: int | None


def fleet_totals(context: Context) -> Totals:
    with context.database.read() as db:
        return Totals(*db.execute(_TOTALS).one())


class InventoryCache(Generic[_Digest]):
    def __init__(self, digest: Callable[[Row], _Digest]) -> None:
        self._digest = digest
        self._known: dict[int, tuple[int, _Digest]] = {}

    def read(self, context: Context, rest: Callable[[], None] = lambda: None) -> list[_Digest]:
        """Of the nodes that are not retired, by id. One thread at a time; it may `rest` after each."""
        with context.database.read() as db:
            numbers = {row[0]: row[1] for row in db.execute(_NUMBERS).all()}
        known = {key: each for key, each in self._known.items() if numbers.get(key) == each[0]}
        for some in in_chunks(sorted(numbers.keys() - known.keys()), _NODES_AT_ONCE):
            with context.database.read() as db:
                rows = db.execute(_ROWS, {"ids": some}).all()
            for row in rows:
                known[row.id] = row.inventory_number, self._digest(row)
                rest()
        self._known = known
        return [known[key][1] for key in sorted(known)]

"""Writes and reads the gauges that are not compacted yet."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import BigInteger, ColumnElement, Connection, Select, any_, bindparam, cast, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.database import Lock, insert_new, lock
from wavewatch.app.nodes.history.formats import pack_sample
from wavewatch.app.nodes.history.tables import SLOT_S, SLOTS_PER_HOUR, samples
from wavewatch.app.nodes.stored_pulse import StoredPulse

_Query = TypeVar("_Query", bound="Select[*tuple[Any, ...]]")
_NEXT_SLOT = select(func.min(samples.c.slot)).where(samples.c.slot >= bindparam("slot"))


class SampleRow(NamedTuple):
    slot: int
    node_id: int
    sent_ms: int
    at: float
    gauges: bytes  # empty for a node with no GPU


def sample_row(node_id: int, stored: StoredPulse, units: Sequence[str], gauges: bytes) -> SampleRow:
    packed, sent = pack_sample(units, gauges) if units else b"", stored.sent_at
    # The slot must be the same for a repeat, so it follows the node's clock, set right in coarse steps.
    corrected = sent + round((stored.at - sent) / 60) * 60
    return SampleRow(int(corrected // SLOT_S), node_id, int(sent * 1000), stored.at, packed)


def kept_from(context: Context) -> float:
    return context.now() - context.settings.keep_metrics_days * 86_400


def store_samples(context: Context, db: Connection, rows: Sequence[SampleRow]) -> None:
    oldest = kept_from(context)
    lock(db, Lock.SAMPLES, shared=True)
    # In one order, or two servers that hold the same repeats could wait for each other.
    insert_new(db, samples, SampleRow._fields, sorted(row for row in rows if row.gauges and row.at >= oldest))


def hours_with_samples(db: Connection, first: int, last: int) -> list[int]:
    hours: list[int] = []
    while last not in hours:
        slot = db.scalar(_NEXT_SLOT, {"slot": (hours[-1] + 1 if hours else first) * SLOTS_PER_HOUR})
        if slot is None or slot // SLOTS_PER_HOUR > last:
            break
        hours.append(slot // SLOTS_PER_HOUR)
    return hours


def in_steps(column: ColumnElement[int], query: _Query) -> dict[str, _Query]:
    """The query for some slots or hours only, by the name of the database's dialect.

    With each of them named, both databases seek to the nodes in it, and do not read the whole fleet's rows.
    """
    first, last, stride = (cast(bindparam(name), BigInteger) for name in ("first", "last", "stride"))
    start = select(first.label("step")).cte("steps", recursive=True)
    counted = start.union_all(select(start.c.step + stride).where(start.c.step + stride <= last))
    series = func.array(select(func.generate_series(first, last, stride)).scalar_subquery())
    return {
        "sqlite": query.where(column.in_(select(counted.c.step))),
        "postgresql": query.where(column == any_(series)),
    }


def steps(first: int, last: int, stride: int = 1) -> dict[str, int]:
    """The values for a query from `in_steps`."""
    return {"first": first, "last": last, "stride": stride}


def slots_of(hour: int, first: int = 0, last: int = sys.maxsize) -> dict[str, int]:
    return steps(max(hour * SLOTS_PER_HOUR, first), min((hour + 1) * SLOTS_PER_HOUR - 1, last))

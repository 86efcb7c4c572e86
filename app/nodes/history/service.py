"""One GPU's gauges over time."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from wavewatch.app.core.context import Context
from wavewatch.app.nodes.history import formats
from wavewatch.app.nodes.history.chunk_formats import open_chunk
from wavewatch.app.nodes.history.samples import hours_with_samples, in_steps, slots_of, steps
from wavewatch.app.nodes.history.tables import HOUR_S, SLOT_S, SLOTS_PER_HOUR, chunks, samples
from wavewatch.app.nodes.service import find_place
from wavewatch.model.common import record
from wavewatch.model.pulse import GAUGES

_HOUR_MS = HOUR_S * 1000
_STEPS = 360
_MOST_POINTS = 400  # up to here nothing is left out
_SLOT_OFF_S = 40  # a point's slot, which decides its hour, can be so far from its time
_Choice = tuple[int, int, int]  # a point's time, the number of its run, and its index there
_CHUNKS = in_steps(
    chunks.c.hour,
    select(chunks.c.hour, chunks.c.points)
    .where(chunks.c.node_id == bindparam("node_id"), chunks.c.unit == bindparam("unit"))
    .execution_options(blobs=True),
)
_SAMPLES = in_steps(
    samples.c.slot,
    select(samples.c.at, samples.c.sent_ms, samples.c.gauges)
    .where(samples.c.node_id == bindparam("node_id"))
    .execution_options(blobs=True),
)


@record
class History:
    """`gauges` has a value, or null, for each of `times`. Gauges that the GPU lacks are left out."""

    times: list[float]
    gauges: dict[str, list[float | None]]


class _Run(NamedTuple):
    """Points of one hour, in the order of their times."""

    start_ms: int  # of the hour
    times_ms: Sequence[int]
    identities: Callable[[], Sequence[int]]
    gauges: Callable[[list[int]], Iterable[bytes]]  # of the points with these indexes


def gpu_history(
    context: Context, gpu_id: str, span_s: float, partition: str | None = None, until: float | None = None
) -> History:
    """Where there are more than a few hundred points, the last of each equal step stands for it."""
    end = context.now() if until is None else until
    first_slot, last_slot = (int(at // SLOT_S) for at in (end - span_s - _SLOT_OFF_S, end + _SLOT_OFF_S))
    first, last = first_slot // SLOTS_PER_HOUR, last_slot // SLOTS_PER_HOUR
    stride = max(int(span_s / _STEPS / HOUR_S), 1)
    hours = steps(first + (last - first) % stride, last, stride)
    with context.database.read() as db:
        node_id, pci_address = find_place(db, gpu_id)
        unit = formats.unit_name(pci_address, partition)
        # Samples first: those that are compacted meanwhile are then found twice, and never missed.
        runs = [
            _samples(db, hour, slots_of(hour, first_slot, last_slot), node_id, unit)
            for hour in hours_with_samples(db, first, last)
        ]
        packed = db.execute(_CHUNKS[db.dialect.name], hours | {"node_id": node_id, "unit": unit}).all()
    for hour, points in packed:
        chunk = open_chunk(points)
        runs.append(_Run(hour * _HOUR_MS, chunk.times_ms, chunk.identities, chunk.gauges))
    if until is not None:
        runs = [_cut(run, round(until * 1000)) for run in runs]
    chosen = _downsampled(runs, round((end - span_s) * 1000), round(span_s * 1000 / _STEPS) or 1)
    values = formats.from_little_endian("f", _gauges(runs, chosen))
    columns = {name: _rounded(values[position :: len(GAUGES)]) for position, name in enumerate(GAUGES)}
    known = {name: column for name, column in columns.items() if any(each is not None for each in column)}
    return History(times=[each[0] / 1000 for each in chosen], gauges=known)


def _samples(db: Connection, hour: int, slots: dict[str, int], node_id: int, unit: str) -> _Run:
    rows = db.execute(_SAMPLES[db.dialect.name], slots | {"node_id": node_id}).all()
    times_ms, identities, gauges = formats.points_by_unit(hour, sorted(map(tuple, rows)), only=unit)[unit]
    return _Run(
        hour * _HOUR_MS, times_ms, lambda: identities, lambda indexes: map(gauges.__getitem__, indexes)
    )


def _cut(run: _Run, until_ms: int) -> _Run:
    return run._replace(times_ms=run.times_ms[: bisect_right(run.times_ms, until_ms - run.start_ms)])


def _downsampled(runs: Sequence[_Run], from_ms: int, step_ms: int) -> list[_Choice]:
    starts = [bisect_left(run.times_ms, from_ms - run.start_ms) for run in runs]
    keep_all = sum(len(run.times_ms) for run in runs) - sum(starts) <= _MOST_POINTS
    chosen: dict[int, _Choice] = {}
    for number, (run, index) in enumerate(zip(runs, starts, strict=True)):
        start_ms, times_ms, identities = run.start_ms, run.times_ms, run.identities() if keep_all else ()
        while index < len(times_ms):
            if keep_all:
                key = identities[index]
            else:
                key = (start_ms + times_ms[index]) // step_ms
                index = bisect_left(times_ms, (key + 1) * step_ms - start_ms, index) - 1
            found = start_ms + times_ms[index], number, index
            if key not in chosen or chosen[key] < found:
                chosen[key] = found
            index += 1
    return sorted(chosen.values())


def _gauges(runs: Sequence[_Run], chosen: Sequence[_Choice]) -> bytes:
    """Each run is asked once, since a chunk decompresses its gauges each time."""
    indexes = defaultdict(list)
    for _, number, index in chosen:
        indexes[number].append(index)
    rows = {number: iter(runs[number].gauges(own)) for number, own in indexes.items()}
    return b"".join([next(rows[number]) for _, number, _ in chosen])


def _rounded(column: "array[float]") -> list[float | None]:
    """To seven digits of the largest, which is all that a 32-bit float has: 399.79998779 was 399.8."""
    if len(column) > 1 and column.tobytes() == column[:1].tobytes() * len(column):
        return _rounded(column[:1]) * len(column)
    values = column.tolist()
    if all(map(float.is_integer, values)):
        return list(map(int, values))  # far cheaper to write as JSON
    finite = values if math.isfinite(sum(values)) else list(filter(math.isfinite, values))
    largest = max(max(finite, default=0), -min(finite, default=0)) or 1
    return formats.rounded(values, max(6 - math.floor(math.log10(largest)), 0))

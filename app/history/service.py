"""One GPU's gauges over time."""

from dataclasses import fields

from sqlalchemy import select

from wavewatch.app.core.context import Context
from wavewatch.app.nodes.service import find_gpu
from wavewatch.app.pulses.latest import unpack_pulse
from wavewatch.app.pulses.tables import SLOT_S, pulses
from wavewatch.model.common import record
from wavewatch.model.pulse import Gauges

GAUGES = tuple(field.name for field in fields(Gauges))
_MOST_POINTS = 360


@record
class History:
    """`gauges` has a value, or null, for each of `times`. Gauges that the GPU lacks are left out."""

    times: list[float]
    gauges: dict[str, list[float | None]]


def gpu_history(context: Context, gpu_id: str, span_s: float) -> History:
    now = context.now()
    first, last = int((now - span_s) // SLOT_S), int(now // SLOT_S) + 3
    slots = range(last, first - 1, -max(round(span_s / SLOT_S / _MOST_POINTS), 1))
    with context.database.read() as db:
        gpu = find_gpu(db, gpu_id)
        query = select(pulses.c.at, pulses.c.body).where(
            pulses.c.slot.in_(slots), pulses.c.node_id == gpu.node_id
        )
        rows = db.execute(query.order_by(pulses.c.at)).all()
    points = [
        (at, reading.gauges)
        for at, body in rows
        for reading in unpack_pulse(body).pulse.gpus
        if reading.pci_address == gpu.pci_address and reading.partition is None
    ]
    columns = {name: [getattr(gauges, name) for _, gauges in points] for name in GAUGES}
    known = {name: values for name, values in columns.items() if any(value is not None for value in values)}
    return History(times=[at for at, _ in points], gauges=known)

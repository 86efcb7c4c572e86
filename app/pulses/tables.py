from sqlalchemy import Column, Double, Index, LargeBinary, Table

from wavewatch.app.core.schema import metadata, serial
from wavewatch.app.nodes.tables import nodes

# The last minute's whole pulses, a row for each commit. Every process follows it to know the present.
pulse_batches = Table(
    "pulse_batches",
    metadata,
    serial(),
    Column("at", Double, nullable=False),
    Column("pulses", LargeBinary, nullable=False),  # see batches.py
    sqlite_autoincrement=True,
)

# The fleet's state leaves retired nodes out, and must not read every inventory to find them.
Index(None, nodes.c.retired_at)

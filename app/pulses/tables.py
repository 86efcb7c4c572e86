from sqlalchemy import Column, Double, LargeBinary, Table

from wavewatch.app.core.schema import metadata, serial

# The last minute's whole pulses, a row for each commit. Every process follows it to know the present.
pulse_batches = Table(
    "pulse_batches",
    metadata,
    serial(),
    Column("at", Double, nullable=False),
    Column("pulses", LargeBinary, nullable=False),  # see batches.py
    sqlite_autoincrement=True,
)

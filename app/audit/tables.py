from sqlalchemy import Column, Double, Table

from wavewatch.app.core.schema import Words, metadata, serial

audit = Table(
    "audit",
    metadata,
    serial(),
    Column("at", Double, nullable=False),
    Column("actor", Words, nullable=False),
    Column("action", Words, nullable=False),
    Column("detail", Words, nullable=False),
)

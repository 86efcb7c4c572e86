from sqlalchemy import Column, Double, Integer, Table, UniqueConstraint

from wavewatch.app.core.schema import Words, metadata, serial

work = Table(
    "work",
    metadata,
    serial(),
    Column("task", Words, nullable=False),
    Column("key", Words, nullable=False),
    Column("due_at", Double, nullable=False, index=True),
    Column("leased_until", Double, nullable=False),
    Column("requests", Integer, nullable=False),  # rises when it is asked for again while it runs
    Column("failures", Integer, nullable=False),
    UniqueConstraint("task", "key"),
)

from sqlalchemy import Column, Double, ForeignKey, Index, Integer, LargeBinary, Table

from wavewatch.app.core.schema import Id, Words, metadata, serial

deliveries = Table(
    "deliveries",
    metadata,
    serial(),
    Column("channel", Words, nullable=False),
    Column("incident_id", Id, ForeignKey("incidents.id", ondelete="CASCADE"), index=True),
    Column("message", LargeBinary, nullable=False),  # JSON
    Column("state", Words, nullable=False),  # waiting, delivered or failed
    Column("attempts", Integer, nullable=False),
    Column("error", Words),
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Index(None, "channel", "state"),
    sqlite_autoincrement=True,
)

from sqlalchemy import Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, UniqueConstraint

from wavewatch.app.core.schema import Id, Words, metadata, serial

events = Table(
    "events",
    metadata,
    serial(),
    Column("node_id", Id, ForeignKey("nodes.id"), nullable=False),
    Column("message_id", Words, nullable=False),
    Column("position", Integer, nullable=False),  # in its message
    Column("at", Double, nullable=False),
    Column("boot", Words),
    Column("origin", Words, nullable=False),
    Column("severity", Words, nullable=False),
    Column("pci_address", Words),
    Column("event", LargeBinary, nullable=False),  # JSON
    UniqueConstraint("node_id", "message_id", "position"),
    Index(None, "node_id", "at"),
)

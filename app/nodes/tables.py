from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    UniqueConstraint,
    false,
)

from wavewatch.app.core.schema import Id, Words, metadata, serial

REFUSAL_LIFE_S = 600  # refusals of one name that are further apart are not the same attempt

nodes = Table(
    "nodes",
    metadata,
    serial(),
    Column("name", Words, nullable=False, unique=True),
    Column("enrolled_at", Double, nullable=False),
    Column("boot", Words),
    Column("origin", Words, index=True),
    Column("consent", Words),
    Column("probe_consent", Words),
    Column("scheduler", Words),
    Column("allowed_actions", Words),  # with commas
    Column("labels", LargeBinary),  # JSON
    Column("inventory", LargeBinary),  # JSON
    Column("facts", LargeBinary),  # JSON: the last known value of each, see inventory_facts.py
    # Saved when a node falls silent, since its batch expires.
    Column("last_pulse", LargeBinary),
    Column("last_pulse_at", Double),
    Column("retired_at", Double, index=True),  # cleared when it sends again
    # Another machine's attempts to enrol under the name: the first, the latest, and its address.
    Column("refused_since", Double),
    Column("refused_at", Double, index=True),
    Column("refused_from", Words),
    Column("inventory_number", Integer, nullable=False, server_default="0"),  # rises with each inventory
    Index("nodes_in_service", "retired_at", "id", "inventory_number"),  # the rows themselves are large
)

gpus = Table(
    "gpus",
    metadata,
    serial(),
    Column("node_id", Id, ForeignKey("nodes.id"), nullable=False),
    Column("identity", Words, nullable=False, index=True),
    Column("pci_address", Words, nullable=False),
    Column("index", Integer, nullable=False),
    Column("vendor", Words, nullable=False),
    Column("model", Words),
    Column("present", Boolean, nullable=False),  # in the node's latest inventory
    Column("expected", Boolean, nullable=False, server_default=false()),  # the node should have it
    UniqueConstraint("node_id", "identity"),
)


# The last minute's whole pulses, a row for each commit. Every process follows it to know the present.
pulse_batches = Table(
    "pulse_batches",
    metadata,
    serial(),
    Column("at", Double, nullable=False),
    Column("pulses", LargeBinary, nullable=False),  # see batches.py
    sqlite_autoincrement=True,
)


events = Table(
    "events",
    metadata,
    serial(),
    Column("node_id", Id, ForeignKey("nodes.id"), nullable=False),
    Column("message_id", Words, nullable=False),
    Column("position", Integer, nullable=False),  # in its message
    Column("at", Double, nullable=False),
    Column("active_since", Double, index=True),  # null once the detectors no longer see it
    Column("record_due_at", Double, index=True),  # set while it waits to be copied to its GPU's record
    Column("boot", Words),
    Column("origin", Words, nullable=False),
    Column("severity", Words, nullable=False),
    Column("pci_address", Words),
    Column("event", LargeBinary, nullable=False),  # JSON
    UniqueConstraint("node_id", "message_id", "position"),
    Index(None, "node_id", "at"),
)

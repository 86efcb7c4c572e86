from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Table, UniqueConstraint

from wavewatch.app.core.schema import Id, Words, metadata, serial

SLOT_S = 10
HOUR_S = 3600
SLOTS_PER_HOUR = HOUR_S // SLOT_S

# Both indexes lead with the time, so that writing and expiring touch few pages.
# One node's past is read by naming each slot or hour. A foreign key would cost a look-up for every row.

# The gauges of one pulse, until their hour is compacted.
samples = Table(
    "samples",
    metadata,
    serial(),
    Column("slot", BigInteger, nullable=False),  # the time in steps of SLOT_S
    Column("node_id", Id, nullable=False),
    Column("sent_ms", BigInteger, nullable=False),  # by the node's clock; a repeat has the same
    Column("at", Double, nullable=False),
    Column("gauges", LargeBinary, nullable=False),  # see formats.py
    UniqueConstraint("slot", "node_id", "sent_ms"),
    sqlite_autoincrement=True,
)

# One hour of one card or partition.
chunks = Table(
    "chunks",
    metadata,
    serial(),
    Column("hour", BigInteger, nullable=False),  # since 1970
    Column("node_id", Id, nullable=False),
    Column("unit", Words, nullable=False),  # PCI-ADDRESS, or PCI-ADDRESS/PARTITION
    Column("point_count", Integer, nullable=False),
    Column("points", LargeBinary, nullable=False),  # see chunk_formats.py
    UniqueConstraint("hour", "node_id", "unit"),
)

# An hour whose compaction is under way.
compactions = Table(
    "compactions",
    metadata,
    Column("hour", BigInteger, primary_key=True, autoincrement=False),
    Column("last_sample_id", BigInteger, nullable=False),  # later ones wait for the next round
    Column("next_node_id", BigInteger),  # null when all are merged, and only their removal is left
    Column("next_slot", BigInteger, nullable=False),  # to remove
)

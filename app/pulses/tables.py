from sqlalchemy import BigInteger, Column, Double, LargeBinary, Table, UniqueConstraint

from wavewatch.app.core.schema import Id, metadata, serial

SLOT_S = 10

# Rows are only appended, and the index leads with the time, so that a commit touches few pages.
# One node's past is read by naming each slot. A foreign key would cost a look-up for every row.
pulses = Table(
    "pulses",
    metadata,
    serial(),
    Column("slot", BigInteger, nullable=False),  # `at` in steps of SLOT_S
    Column("node_id", Id, nullable=False),
    Column("sent_ms", BigInteger, nullable=False),  # by the node's clock; a repeat has the same
    Column("at", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),  # the message's JSON, compressed with zstd
    UniqueConstraint("slot", "node_id", "sent_ms"),
    sqlite_autoincrement=True,
)

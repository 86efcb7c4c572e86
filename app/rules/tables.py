from sqlalchemy import Boolean, Column, Double, LargeBinary, Table, false

from wavewatch.app.core.schema import Id, Words, metadata, serial

rules = Table(
    "rules",
    metadata,
    serial(),
    Column("source", Words, nullable=False),  # api or file
    Column("definition", LargeBinary, nullable=False),  # JSON
    Column("created_by", Words, nullable=False),
    Column("created_at", Double, nullable=False),
    sqlite_autoincrement=True,
)

removed_rules = Table(
    "removed_rules",
    metadata,
    serial(),
    Column("rule_id", Id, nullable=False),
    Column("definition", LargeBinary, nullable=False),
    Column("created_by", Words, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("removed_by", Words, nullable=False),
    Column("removed_at", Double, nullable=False),
    sqlite_autoincrement=True,
)

silences = Table(
    "silences",
    metadata,
    serial(),
    Column("source", Words, nullable=False),
    Column("kind", Words, nullable=False),  # silence, meant-to-wait or maintenance
    Column("covers", LargeBinary, nullable=False),  # a Match, as JSON
    Column("comment", Words, nullable=False),
    Column("starts_at", Double, nullable=False),
    Column("ends_at", Double, nullable=False, index=True),
    # It began or was ended by hand, which a clock that is set back does not undo.
    Column("began", Boolean, nullable=False, server_default=false()),
    Column("ended", Boolean, nullable=False, server_default=false()),
    Column("created_by", Words, nullable=False),
    sqlite_autoincrement=True,
)

# One row, while the server runs with --rules.
rules_file = Table(
    "rules_file",
    metadata,
    Column("path", Words, primary_key=True),
    Column("digest", Words, nullable=False),  # of what was last found there, be it good or bad
    Column("read_at", Double, nullable=False),
    Column("error", Words),
)

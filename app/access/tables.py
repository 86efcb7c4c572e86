from sqlalchemy import Column, Double, ForeignKey, Table

from wavewatch.app.core.schema import Id, Words, metadata, serial

tokens = Table(
    "tokens",
    metadata,
    serial(),
    Column("digest", Words, nullable=False, unique=True),  # SHA-256; the token itself is kept nowhere
    Column("kind", Words, nullable=False),  # api, node, link or browser
    Column("role", Words, nullable=False),
    Column("name", Words, nullable=False),
    Column("node_id", Id, ForeignKey("nodes.id"), index=True),
    Column("parent_id", Id, ForeignKey("tokens.id", ondelete="CASCADE"), index=True),  # goes with its parent
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
)

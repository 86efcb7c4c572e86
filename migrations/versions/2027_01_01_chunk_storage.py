"""Stops PostgreSQL from trying to compress chunks, which are compressed already. No row is rewritten."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE chunks ALTER COLUMN points SET STORAGE EXTERNAL")

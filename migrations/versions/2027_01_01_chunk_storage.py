"""Sets how PostgreSQL keeps chunks. No row is rewritten."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "ALTER TABLE chunks ALTER COLUMN points SET STORAGE EXTERNAL"
        )  # they are compressed already
        # By default, the space of expired chunks is reused only once they are a fifth of the table.
        op.execute(
            "ALTER TABLE chunks SET "
            "(autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05)"
        )

"""Adds the source lines that people supply for a capture."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "supplied_sources",
        sa.Column("id", ID, primary_key=True),
        sa.Column("capture_id", ID, sa.ForeignKey("captures.id", ondelete="CASCADE"), nullable=False),
        sa.Column("file_digest", sa.Text(), nullable=False),
        sa.Column("source", sa.LargeBinary(), nullable=False),
        sa.UniqueConstraint("capture_id", "file_digest"),
    )

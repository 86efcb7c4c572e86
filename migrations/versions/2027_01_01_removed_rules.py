"""Keeps removed rules, so that one can be restored."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "removed_rules",
        sa.Column("id", ID, primary_key=True),
        sa.Column("rule_id", ID, nullable=False),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("removed_by", sa.Text(), nullable=False),
        sa.Column("removed_at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )

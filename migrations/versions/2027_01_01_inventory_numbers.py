"""Numbers the inventories, so that a cache reads only the new ones, and indexes the counts of nodes."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("nodes", sa.Column("inventory_number", sa.Integer(), nullable=False, server_default="0"))
    op.create_index("nodes_in_service", "nodes", ["retired_at", "id", "inventory_number"])
    op.create_index("ix_nodes_origin", "nodes", ["origin"])

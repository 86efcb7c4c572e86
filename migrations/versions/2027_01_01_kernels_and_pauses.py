"""Lists all kernels of each capture, for the search, and marks the jobs that are paused with no incident."""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_INNERMOST_BRACKETS = re.compile(r"[<(\[][^<>()\[\]]*[>)\]]")


def upgrade() -> None:
    op.add_column("captures", sa.Column("kernels", sa.Text()))
    op.add_column("job_times", sa.Column("paused_now", sa.Boolean()))
    db = op.get_bind()
    read = sa.text("SELECT diagnosis FROM captures WHERE id = :id")
    write = sa.text("UPDATE captures SET kernels = :kernels WHERE id = :id")
    stored = sa.text("SELECT id FROM captures WHERE kernel IS NOT NULL AND diagnosis IS NOT NULL")
    for capture_id in db.scalars(stored).all():
        dispatches = json.loads(bytes(db.scalar(read, {"id": capture_id}))).get("dispatches", ())
        names = [_short(each.get("kernel") or "") for each in dispatches]
        db.execute(write, {"id": capture_id, "kernels": "\n".join(names)})


def _short(kernel: str) -> str:
    name, removed = kernel.replace("(anonymous namespace)::", ""), 1
    while removed:
        name, removed = _INNERMOST_BRACKETS.subn("", name)
    name = re.sub(r"^void | const$", "", " ".join(name.split())).replace("\0", "\ufffd")
    return name if len(name) <= 80 else name[:79] + "…"

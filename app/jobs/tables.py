from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    Table,
    UniqueConstraint,
)

from wavewatch.app.core.schema import Id, Words, metadata, serial

jobs = Table(
    "jobs",
    metadata,
    serial(),
    Column("key", Words, nullable=False, unique=True),
    # A digest of what the agents call the job. Reruns share a row, and different owners do not.
    Column("family", Words, nullable=False, server_default="", index=True),
    Column("account", Words),
    Column("namespace", Words),
    Column("cluster", Words),
    Column("name", Words, nullable=False),
    Column("user", Words),
    Column("workload", Words),
    Column("origin", Words, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double, index=True),
)

ranks = Table(
    "ranks",
    metadata,
    serial(),
    Column("job_id", Id, ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False),
    Column("node_id", Id, ForeignKey("nodes.id"), nullable=False),
    Column("process_key", Words, nullable=False),  # boot, pid and start time
    Column("rank", BigInteger),
    Column("process", LargeBinary, nullable=False),  # JSON, as first seen
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("last_seen", LargeBinary),  # JSON: its last reading, once it has ended
    UniqueConstraint("job_id", "node_id", "process_key"),
    Index(None, "node_id", "ended_at"),
)

TIME_KINDS = ("working", "slow", "paused", "hung", "held_idle", "unknown")

# Where one job's time went in one week. It outlives the job's row, so it has its own copy of the names.
job_times = Table(
    "job_times",
    metadata,
    serial(),
    Column("job_key", Words, nullable=False),
    Column("week", BigInteger, nullable=False, index=True),  # its Monday
    Column("name", Words, nullable=False),
    Column("user", Words),
    Column("account", Words),
    Column("namespace", Words),
    Column("origin", Words, nullable=False),
    *(Column(kind, Double, nullable=False) for kind in TIME_KINDS),  # GPU-seconds
    Column("pauses", LargeBinary),  # JSON: `paused`, by cause
    # The rest is only in a running job's newest row.
    Column("running", Boolean, nullable=False, index=True),
    Column("state", LargeBinary),  # see times.py
    Column("sampled_at", Double),  # when its nodes were last asked for stacks
    Column("held_idle_s", Double),  # for how long it has now held its GPUs idle
    Column("held_gpus", Double),
    Column("paused_now", Boolean),  # it has not worked for 30 s or more
    Column("has_worked", Boolean),
    UniqueConstraint("job_key", "week"),
)

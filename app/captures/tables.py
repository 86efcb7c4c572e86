from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, LargeBinary, Table, UniqueConstraint

from wavewatch.app.core.schema import Id, Words, metadata, serial

captures = Table(
    "captures",
    metadata,
    serial(),
    Column("key", Words, nullable=False, unique=True),  # the request's id, or the digest of an upload
    Column("state", Words, nullable=False, index=True),  # requested, received, done or failed
    Column("origin", Words, nullable=False),
    Column("node_id", Id, ForeignKey("nodes.id"), index=True),
    Column("job_id", Id, index=True),
    Column("incident_id", Id, index=True),
    Column("process_key", Words),
    Column("process", LargeBinary),  # JSON
    Column("pid", BigInteger),
    Column("automatic", Boolean, nullable=False),
    Column("requested_by", Words, nullable=False),
    Column("requested_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("duration_s", Double),
    Column("failure", Words),
    Column("attached", Boolean),
    Column("counters_busy", Boolean),
    Column("verdict", Words),
    Column("summary", Words),
    Column("kernel", Words),
    Column("kernels", Words),  # see kernels.py
    Column("diagnosis", LargeBinary),  # JSON
    Column("findings", LargeBinary),  # as the agent packed them; of an upload, only its waves
    Column("host", LargeBinary),  # JSON, compressed with zstd
    Column("python_place", Words),
    Column("place", LargeBinary),  # JSON: the suspect wave's line, or else the main Python thread's
    Column("has_counts", Boolean),
    Column("name", Words),  # of an upload
    Column("digest", Words, index=True),  # of an upload's findings
    sqlite_autoincrement=True,
)

# An upload's job_id and incident_id stay null, so judging, which reads captures by those, never sees it.
attachments = Table(
    "attachments",
    metadata,
    serial(),
    Column("capture_id", Id, ForeignKey("captures.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("job_id", Id, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    Column("job_name", Words),
    Column("incident_id", Id, ForeignKey("incidents.id", ondelete="CASCADE"), index=True),
    Column("attached_by", Words, nullable=False),
    Column("attached_at", Double, nullable=False),
)

# What an upload is found by.
upload_terms = Table(
    "upload_terms",
    metadata,
    serial(),
    Column("capture_id", Id, ForeignKey("captures.id", ondelete="CASCADE"), nullable=False),
    Column("kind", Words, nullable=False),  # name, job, xid or sxid; or owner, from a limited uploader
    Column("text", Words, nullable=False),
    UniqueConstraint("capture_id", "kind", "text"),
)

# The source lines that people have supplied on a wave's page.
supplied_sources = Table(
    "supplied_sources",
    metadata,
    serial(),
    Column("capture_id", Id, ForeignKey("captures.id", ondelete="CASCADE"), nullable=False),
    Column("file_digest", Words, nullable=False),  # of its path, which can be too long for an index
    Column("source", LargeBinary, nullable=False),  # JSON
    UniqueConstraint("capture_id", "file_digest"),
)

# The latest probe and profile of each rank, and the latest of NCCL's counts from each node.
evidence = Table(
    "evidence",
    metadata,
    serial(),
    Column("job_id", Id, ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False),
    Column("node_id", Id, nullable=False),
    Column("process_key", Words, nullable=False),  # empty for counts
    Column("kind", Words, nullable=False),  # rank, profile or counts
    Column("at", Double, nullable=False),
    Column(
        "facts", LargeBinary, nullable=False
    ),  # JSON, without the threads; counts are compressed with zstd
    Column("stack", Words, index=True),
    UniqueConstraint("job_id", "kind", "node_id", "process_key"),
)

# Ranks are nearly all alike, so their threads are stored once.
stacks = Table(
    "stacks",
    metadata,
    serial(),
    Column("digest", Words, nullable=False, unique=True),
    Column("threads", LargeBinary, nullable=False),  # JSON, compressed: the rank's, then each child's
    Column("used_at", Double, nullable=False),
)

probe_requests = Table(
    "probe_requests",
    metadata,
    serial(),
    Column("key", Words, nullable=False, unique=True),
    Column("node_id", Id, nullable=False),
    Column("job_id", Id, nullable=False),
    Column("pid", BigInteger, nullable=False),
    Column("start_ticks", BigInteger),
    Column("sample", Boolean),  # see ProbeRequest
    Column("requested_at", Double, nullable=False),
)

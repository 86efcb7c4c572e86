"""Creates the first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
    )
    op.create_table(
        "channels",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text()),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_channels")),
    )
    op.create_table(
        "chunks",
        sa.Column("id", ID, nullable=False),
        sa.Column("hour", sa.BigInteger(), nullable=False),
        sa.Column("node_id", ID, nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("point_count", sa.Integer(), nullable=False),
        sa.Column("points", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_chunks")),
        sa.UniqueConstraint("hour", "node_id", "unit", name=op.f("uq_chunks_hour_node_id_unit")),
    )
    op.create_table(
        "compactions",
        sa.Column("hour", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("last_sample_id", sa.BigInteger(), nullable=False),
        sa.Column("next_node_id", sa.BigInteger()),
        sa.Column("next_slot", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("hour", name=op.f("pk_compactions")),
    )
    op.create_table(
        "incidents",
        sa.Column("id", ID, nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("open_subject", sa.Text()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("job_id", ID),
        sa.Column("job_name", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("workload", sa.Text()),
        sa.Column("node", sa.Text()),
        sa.Column("gpu", sa.Text()),
        sa.Column("gpu_count", sa.Integer(), nullable=False),
        sa.Column("capture_id", ID),
        sa.Column("held", sa.Text()),
        sa.Column("severity", sa.Text(), server_default="warning", nullable=False),
        sa.Column("folded_into", ID),
        sa.Column("acknowledged_at", sa.Double()),
        sa.Column("acknowledged_by", sa.Text()),
        sa.Column("escalated_at", sa.Double()),
        sa.Column("came_back", sa.Boolean()),
        sa.Column("calm_since", sa.Double()),
        sa.Column("moving_s", sa.Double(), server_default="0", nullable=False),
        sa.Column("still_s", sa.Double()),
        sa.Column("pause_s", sa.Double()),
        sa.Column("thawing_since", sa.Double()),
        sa.Column("heavy_io_at", sa.Double()),
        sa.Column("by_design", sa.Boolean()),
        sa.Column("charged_node", sa.Text()),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("paged_at", sa.Double()),
        sa.Column("resolved_at", sa.Double()),
        sa.Column("resolution", sa.Text()),
        sa.Column("suspect", sa.LargeBinary(), nullable=False),
        sa.Column("evidence", sa.LargeBinary(), nullable=False),
        sa.Column("ranks", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_incidents")),
        sa.UniqueConstraint("open_subject", name=op.f("uq_incidents_open_subject")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_incidents_folded_into"), "incidents", ["folded_into"])
    op.create_index(op.f("ix_incidents_job_id"), "incidents", ["job_id"])
    op.create_index(op.f("ix_incidents_node"), "incidents", ["node"])
    op.create_index(op.f("ix_incidents_resolved_at"), "incidents", ["resolved_at"])
    op.create_index(op.f("ix_incidents_subject"), "incidents", ["subject"])
    op.create_index(op.f("ix_incidents_workload"), "incidents", ["workload"])
    op.create_table(
        "jobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("user", sa.Text()),
        sa.Column("workload", sa.Text()),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
        sa.UniqueConstraint("key", name=op.f("uq_jobs_key")),
    )
    op.create_index(op.f("ix_jobs_ended_at"), "jobs", ["ended_at"])
    op.create_table(
        "nodes",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("enrolled_at", sa.Double(), nullable=False),
        sa.Column("boot", sa.Text()),
        sa.Column("origin", sa.Text()),
        sa.Column("consent", sa.Text()),
        sa.Column("labels", sa.LargeBinary()),
        sa.Column("inventory", sa.LargeBinary()),
        sa.Column("last_pulse", sa.LargeBinary()),
        sa.Column("last_pulse_at", sa.Double()),
        sa.Column("retired_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_nodes")),
        sa.UniqueConstraint("name", name=op.f("uq_nodes_name")),
    )
    op.create_index(op.f("ix_nodes_retired_at"), "nodes", ["retired_at"])
    op.create_table(
        "pulse_batches",
        sa.Column("id", ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("pulses", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_pulse_batches")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "rules",
        sa.Column("id", ID, nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rules")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "rules_file",
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("read_at", sa.Double(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("path", name=op.f("pk_rules_file")),
    )
    op.create_table(
        "samples",
        sa.Column("id", ID, nullable=False),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("node_id", ID, nullable=False),
        sa.Column("sent_ms", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("gauges", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_samples")),
        sa.UniqueConstraint("slot", "node_id", "sent_ms", name=op.f("uq_samples_slot_node_id_sent_ms")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sign_in_attempts",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_sign_in_attempts")),
    )
    op.create_index(op.f("ix_sign_in_attempts_until"), "sign_in_attempts", ["until"])
    op.create_table(
        "silences",
        sa.Column("id", ID, nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("covers", sa.LargeBinary(), nullable=False),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.Column("starts_at", sa.Double(), nullable=False),
        sa.Column("ends_at", sa.Double(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_silences")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_silences_ends_at"), "silences", ["ends_at"])
    op.create_table(
        "users",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text()),
        sa.Column("subject", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("signed_in_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_users")),
        sa.UniqueConstraint("name", name=op.f("uq_users_name")),
        sa.UniqueConstraint("subject", name=op.f("uq_users_subject")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "watch",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_watch")),
    )
    op.create_table(
        "work",
        sa.Column("id", ID, nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("leased_until", sa.Double(), nullable=False),
        sa.Column("holder", sa.BigInteger()),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_work")),
        sa.UniqueConstraint("task", "key", name=op.f("uq_work_task_key")),
    )
    op.create_index(op.f("ix_work_due_at"), "work", ["due_at"])
    op.create_table(
        "alerts",
        sa.Column("incident_id", ID, nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("labels", sa.LargeBinary(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["incident_id"], ["incidents.id"], name=op.f("fk_alerts_incident_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("incident_id", "severity", name=op.f("pk_alerts")),
    )
    op.create_table(
        "captures",
        sa.Column("id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("node_id", ID),
        sa.Column("job_id", ID),
        sa.Column("incident_id", ID),
        sa.Column("process_key", sa.Text()),
        sa.Column("process", sa.LargeBinary()),
        sa.Column("pid", sa.BigInteger()),
        sa.Column("automatic", sa.Boolean(), nullable=False),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("requested_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double()),
        sa.Column("duration_s", sa.Double()),
        sa.Column("failure", sa.Text()),
        sa.Column("attached", sa.Boolean()),
        sa.Column("counters_busy", sa.Boolean()),
        sa.Column("verdict", sa.Text()),
        sa.Column("summary", sa.Text()),
        sa.Column("kernel", sa.Text()),
        sa.Column("diagnosis", sa.LargeBinary()),
        sa.Column("findings", sa.LargeBinary()),
        sa.Column("host", sa.LargeBinary()),
        sa.Column("python_place", sa.Text()),
        sa.Column("has_counts", sa.Boolean()),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_captures_node_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_captures")),
        sa.UniqueConstraint("key", name=op.f("uq_captures_key")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_captures_incident_id"), "captures", ["incident_id"])
    op.create_index(op.f("ix_captures_job_id"), "captures", ["job_id"])
    op.create_index(op.f("ix_captures_node_id"), "captures", ["node_id"])
    op.create_index(op.f("ix_captures_state"), "captures", ["state"])
    op.create_table(
        "deliveries",
        sa.Column("id", ID, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("incident_id", ID),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("message", sa.LargeBinary(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["incident_id"], ["incidents.id"], name=op.f("fk_deliveries_incident_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_deliveries_channel_state"), "deliveries", ["channel", "state"])
    op.create_index(op.f("ix_deliveries_incident_id"), "deliveries", ["incident_id"])
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("node_id", ID, nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("boot", sa.Text()),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("pci_address", sa.Text()),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_events_node_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_events")),
        sa.UniqueConstraint(
            "node_id", "message_id", "position", name=op.f("uq_events_node_id_message_id_position")
        ),
    )
    op.create_index(op.f("ix_events_node_id_at"), "events", ["node_id", "at"])
    op.create_table(
        "gpus",
        sa.Column("id", ID, nullable=False),
        sa.Column("node_id", ID, nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("pci_address", sa.Text(), nullable=False),
        sa.Column("index", sa.Integer(), nullable=False),
        sa.Column("vendor", sa.Text(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("present", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_gpus_node_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_gpus")),
        sa.UniqueConstraint("node_id", "identity", name=op.f("uq_gpus_node_id_identity")),
    )
    op.create_index(op.f("ix_gpus_identity"), "gpus", ["identity"])
    op.create_table(
        "incident_log",
        sa.Column("id", ID, nullable=False),
        sa.Column("incident_id", ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["incident_id"], ["incidents.id"], name=op.f("fk_incident_log_incident_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_incident_log")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_incident_log_incident_id"), "incident_log", ["incident_id"])
    op.create_table(
        "ranks",
        sa.Column("id", ID, nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.Column("node_id", ID, nullable=False),
        sa.Column("process_key", sa.Text(), nullable=False),
        sa.Column("rank", sa.BigInteger()),
        sa.Column("process", sa.LargeBinary(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_ranks_job_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_ranks_node_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ranks")),
        sa.UniqueConstraint(
            "job_id", "node_id", "process_key", name=op.f("uq_ranks_job_id_node_id_process_key")
        ),
    )
    op.create_index(op.f("ix_ranks_node_id_ended_at"), "ranks", ["node_id", "ended_at"])
    op.create_table(
        "tokens",
        sa.Column("id", ID, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("node_id", ID),
        sa.Column("parent_id", ID),
        sa.Column("user_id", ID),
        sa.Column("created_by", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.ForeignKeyConstraint(["node_id"], ["nodes.id"], name=op.f("fk_tokens_node_id")),
        sa.ForeignKeyConstraint(
            ["parent_id"], ["tokens.id"], name=op.f("fk_tokens_parent_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name=op.f("fk_tokens_user_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("digest", name=op.f("uq_tokens_digest")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_tokens_node_id"), "tokens", ["node_id"])
    op.create_index(op.f("ix_tokens_parent_id"), "tokens", ["parent_id"])
    op.create_index(op.f("ix_tokens_user_id"), "tokens", ["user_id"])

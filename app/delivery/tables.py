from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table

from wavewatch.app.core.schema import Id, Words, metadata, serial

# Those set up in the pages or the API. The others come from the server's options.
channels = Table(
    "channels",
    metadata,
    Column("name", Words, primary_key=True),
    Column("kind", Words, nullable=False),
    Column("url", Words, nullable=False),  # this and the secret are empty once they are encrypted
    Column("secret", Words),
    Column("encrypted", Words),
    Column("target", Words),  # the part of an encrypted address that is no secret
    Column("matches", LargeBinary),  # JSON: see matching.py
    Column("mail_to", Words),
    Column("log_after", Id, nullable=False, server_default="0"),  # earlier deliveries went to another address
)

# Has a row while the database's files can hold a secret in the clear.
clear_copies = Table("clear_copies", metadata, serial())

# Who has heard of an incident, and so hears of its end.
recipients = Table(
    "recipients",
    metadata,
    Column("incident_id", Id, ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True),
    Column("channel", Words, primary_key=True),
    Column("address", Words, primary_key=True),
    Column("as_owner", Boolean, nullable=False),
    Column("told_under", Id, nullable=False, index=True),  # one incident's message can stand for several jobs
)

deliveries = Table(
    "deliveries",
    metadata,
    serial(),
    Column("channel", Words, nullable=False),
    Column("incident_id", Id, ForeignKey("incidents.id", ondelete="CASCADE"), index=True),
    Column("status", Words, nullable=False),  # firing, resolved, resend or test
    Column("message", LargeBinary, nullable=False),  # JSON: the webhook's body
    Column("state", Words, nullable=False),  # waiting, delivered or failed
    Column("attempts", Integer, nullable=False),
    Column("error", Words),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),  # of the next attempt; while one runs, the end of its lease
    Column("finished_at", Double),
    Column("recipient", Words, nullable=False, server_default=""),  # an owner's mail address
    Index(None, "channel", "state"),
    sqlite_autoincrement=True,
)

# An incident as Alertmanager knows it. The labels are its identity there, so they are fixed when it alerts.
# Routes go by severity, so an incident that escalates ends one alert and starts another.
alerts = Table(
    "alerts",
    metadata,
    Column("incident_id", Id, ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True),
    Column("severity", Words, primary_key=True),
    Column("labels", LargeBinary, nullable=False),  # JSON
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
)

"""A message, as the senders read it."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from wavewatch.app.core.context import Context
from wavewatch.app.incidents.schemas import Incident
from wavewatch.diagnosis.advice import next_steps
from wavewatch.diagnosis.labels import headline, resolution_label
from wavewatch.model.causes import Cause
from wavewatch.model.common import record

Status = Literal["firing", "resolved", "resend", "test"]
TEST_SENTENCE = "This is a test from wavewatch. Nothing is wrong."


@record
class Subject:
    """A few of the incident's fields, so that a message queued before an upgrade can still be read."""

    id: int
    kind: str
    verdict: str
    severity: str
    origin: str
    opened_at: float
    job_name: str | None = None
    user: str | None = None
    node: str | None = None
    gpu: str | None = None
    resolution: str | None = None
    escalated_at: float | None = None
    alert_count: int = 1
    cause: dict[str, Any] | None = None


@record
class Message:
    status: Status
    summary: str
    url: str
    incident: Subject | None

    @property
    def sentence(self) -> str:
        return marked(self.summary, self.incident.origin if self.incident else "native")

    def text(self, for_owner: bool) -> str:
        """To go under the title. An owner's own sentence already says that it is over."""
        if self.incident and self.status == "resolved" and not for_owner:
            return marked(f"Its last state was: {self.summary}", self.incident.origin)
        return self.sentence

    def first_step(self, for_owner: bool) -> str | None:
        about = self.incident
        if about is None or self.status == "resolved":
            return None
        return first_step(about.cause, about.kind, about.verdict, for_owner)

    @property
    def title(self) -> str:
        """Holds no user's text, since it becomes a mail's header."""
        about = self.incident
        if about is None:
            return "wavewatch: a test"
        if self.status == "resolved":
            news = f" is resolved: {resolution_label(about.resolution or 'over')}"
        else:
            cause = headline(msgspec.convert(about.cause, Cause | None), about.kind, about.verdict)
            news = f"{' is escalated' if about.escalated_at else ''}: {cause}"
        return marked(f"wavewatch: incident {about.id}{news}", about.origin)

    @property
    def owners_title(self) -> str:
        assert self.incident
        news = "your job's incident is over" if self.status == "resolved" else "your job needs attention"
        return marked(f"wavewatch: {news} (incident {self.incident.id})", self.incident.origin)


def first_step(cause: dict[str, Any] | None, kind: str, verdict: str, for_owner: bool = False) -> str:
    return next_steps(msgspec.convert(cause, Cause | None), kind, verdict, for_owner)[0]


def marked(text: str, origin: str) -> str:
    return text if origin == "native" else f"[{origin}] {text}"


def link(context: Context, incident_id: int | None) -> str:
    return context.settings.public_url + ("/channels" if incident_id is None else f"/incidents/{incident_id}")


def encode(context: Context, status: Status, incident: Incident | None) -> bytes:
    summary = incident.summary if incident else TEST_SENTENCE if status == "test" else ""
    url = link(context, incident.id if incident else None)
    return msgspec.json.encode(
        {"version": 1, "status": status, "summary": summary, "url": url, "incident": incident}
    )


def decode(body: bytes) -> Message:
    return msgspec.json.decode(body, type=Message)


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

"""Alertmanager's API, version 2. It forgets an alert that is not sent again."""

from urllib.parse import urlsplit

import msgspec
from sqlalchemy import ColumnElement, Connection, exists, func, select, update

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row, upsert
from wavewatch.app.delivery import messages
from wavewatch.app.delivery.channels import Channel
from wavewatch.app.delivery.messages import rfc3339
from wavewatch.app.delivery.posting import post_json
from wavewatch.app.delivery.tables import alerts, recipients
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.incidents.tables import incidents

RESEND_S = 60
_VALID_S = 4 * RESEND_S
_REPEAT_RESOLVED_S = 300
_AT_ONCE = 200
_LONGEST_LABEL = 255
_PATH = "/api/v2/alerts"
_ENDED_AT = func.coalesce(alerts.c.ended_at, incidents.c.resolved_at)
_ALERTS = select(
    *(alerts.c.incident_id, alerts.c.labels, alerts.c.started_at, _ENDED_AT.label("ended_at")),
    *(incidents.c.summary, incidents.c.kind, incidents.c.verdict, incidents.c.origin, incidents.c.cause),
).join_from(alerts, incidents)


def remember(db: Connection, now: float, firing: bool, incident: Incident) -> None:
    active = (alerts.c.incident_id == incident.id, alerts.c.ended_at.is_(None))
    db.execute(update(alerts).where(*active).values(ended_at=now))
    if not firing:
        return
    labels = {
        "alertname": f"Wavewatch{incident.kind.capitalize()}Incident",
        "incident": str(incident.id),
        "severity": incident.severity,
        "origin": incident.origin,
        "job_name": incident.job_name,
        "user": incident.user,
        "node": incident.node,
        "alert": str(incident.alert_count) if incident.alert_count > 1 else None,  # it got worse: a new alert
    }
    known = msgspec.json.encode({name: value[:_LONGEST_LABEL] for name, value in labels.items() if value})
    key = {"incident_id": incident.id, "severity": incident.severity}
    new = upsert(db, alerts).values(**key, labels=known, started_at=now)
    renewed = {"labels": known} if incident.alert_count > 1 and not incident.escalated_at else {}
    db.execute(new.on_conflict_do_update(index_elements=list(key), set_={"ended_at": None} | renewed))


def current_alerts(db: Connection, now: float, channel: Channel) -> list[Row]:
    """Only those that the channel has been sent, unless it takes everything that alerts."""
    recent = _ENDED_AT.is_(None) | (now - _REPEAT_RESOLVED_S < _ENDED_AT)
    r = recipients.c
    its_own: ColumnElement[bool] = exists().where(r.incident_id == incidents.c.id, r.channel == channel.name)
    if channel.route.takes_everything:
        its_own |= incidents.c.paged_at.is_not(None)
    return list(db.execute(_ALERTS.where(recent, its_own).order_by(alerts.c.incident_id)))


def send(context: Context, channel: Channel, delivery: Row) -> None:
    """Sends each alert as it stands now, so that a late retry cannot bring a resolved one back."""
    now = context.now()
    if delivery.status == "test":
        found = [_test_alert(context, delivery.id, now)]
    else:
        with context.database.read() as db:
            own = _ALERTS.where(alerts.c.incident_id == delivery.incident_id)
            rows = current_alerts(db, now, channel) if delivery.status == "resend" else list(db.execute(own))
        found = [_alert(context, row, now) for row in rows]
    parts = urlsplit(channel.url)
    url = parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()
    for first in range(0, len(found), _AT_ONCE):
        post_json(url, msgspec.json.encode(found[first : first + _AT_ONCE]))


def _alert(context: Context, row: Row, now: float) -> dict[str, object]:
    link = messages.link(context, row.incident_id)
    cause = row.cause and msgspec.json.decode(row.cause)
    ends_at = now + _VALID_S if row.ended_at is None else row.ended_at
    return {
        "labels": msgspec.Raw(row.labels),
        "annotations": {
            "summary": messages.marked(row.summary, row.origin),
            "verdict": row.verdict,
            "url": link,
            "what_to_do": messages.first_step(cause or None, row.kind, row.verdict),
        }
        | {label: cause[name] for label, name in (("cause", "kind"), ("action", "action")) if cause},
        "startsAt": rfc3339(min(row.started_at, ends_at)),  # a clock that was set back must not earn a 400
        "endsAt": rfc3339(ends_at),
        "generatorURL": link,
    }


def _test_alert(context: Context, number: int, now: float) -> dict[str, object]:
    link = messages.link(context, None)
    return {
        "labels": {"alertname": "WavewatchTest", "severity": "info", "test": str(number)},
        "annotations": {"summary": messages.TEST_SENTENCE, "url": link},
        "startsAt": rfc3339(now),
        "endsAt": rfc3339(now + _VALID_S),
        "generatorURL": link,
    }

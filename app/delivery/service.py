"""Queues a message for each channel, and sends each channel's messages in order."""

import hashlib
import logging
from typing import Literal

import msgspec
from sqlalchemy import Connection, insert, select, update

from wavewatch.app.core.context import Context
from wavewatch.app.delivery import webhook
from wavewatch.app.delivery.tables import deliveries
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.work.queue import schedule

log = logging.getLogger(__name__)
DELIVER = "deliver"
_LONGEST_PAUSE_S = 60
_GIVE_UP_S = 86_400


def _channels(context: Context) -> dict[str, str]:
    urls = (url.get_secret_value() for url in context.settings.webhook)
    return {f"webhook-{hashlib.sha256(url.encode()).hexdigest()[:8]}": url for url in urls}


def announce(
    context: Context, db: Connection, status: Literal["firing", "resolved"], incident: Incident
) -> None:
    now, link = context.now(), f"{context.settings.public_url}/incidents/{incident.id}"
    message = {"version": 1, "status": status, "summary": incident.summary, "url": link, "incident": incident}
    log.info("Incident %d is %s: %s", incident.id, status, incident.summary)
    for channel in _channels(context):
        queued = {"channel": channel, "incident_id": incident.id, "message": msgspec.json.encode(message)}
        db.execute(insert(deliveries).values(state="waiting", attempts=0, created_at=now, **queued))
        schedule(db, DELIVER, channel, now)


def deliver(context: Context, channel: str) -> float | None:
    """A message is marked after it is sent, so a crash repeats it and never loses it."""
    c, now, secret = deliveries.c, context.now(), context.settings.webhook_secret
    with context.database.read() as db:
        row = db.execute(
            select(deliveries).where(c.channel == channel, c.state == "waiting").order_by(c.id)
        ).first()
    if row is None:
        return None
    outcome: dict[str, object] = {"state": "delivered", "error": None, "finished_at": now}
    again_at = now
    try:
        url = _channels(context).get(channel)
        if url is None:
            raise webhook.DeliveryFailed("the channel is no longer set up", permanent=True)
        webhook.post(url, row.message, row.id, secret.get_secret_value() if secret else None, now)
    except webhook.DeliveryFailed as error:
        log.warning("Cannot deliver to %s: %s", channel, error)
        outcome = {"state": "failed", "error": str(error), "finished_at": now}
        if not error.permanent and now - row.created_at < _GIVE_UP_S:
            outcome, again_at = {"error": str(error)}, now + min(2 ** min(row.attempts, 10), _LONGEST_PAUSE_S)
    with context.database.write() as db:
        db.execute(update(deliveries).where(c.id == row.id).values(attempts=row.attempts + 1, **outcome))
    return again_at

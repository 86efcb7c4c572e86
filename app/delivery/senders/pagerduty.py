"""PagerDuty's Events API, version 2."""

import msgspec

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.delivery import messages
from wavewatch.app.delivery.channels import Channel
from wavewatch.app.delivery.messages import Message
from wavewatch.app.delivery.posting import post_json

_LONGEST_SUMMARY = 1024
_LONGEST_NAME = 255


def send(context: Context, channel: Channel, delivery: Row) -> None:
    message = messages.decode(delivery.message)
    about = message.incident
    # Two servers can share a routing key and an id. The address would tell them apart too, but it can change.
    key = f"wavewatch-{about.id}-{about.opened_at:.3f}" if about else f"wavewatch-test-{delivery.id}"
    number = about.alert_count if about else 1
    event = {"routing_key": channel.secret, "dedup_key": _numbered(key, number)}
    if message.status != "resolved":
        post_json(channel.url, msgspec.json.encode(event | _trigger(message, channel.route.is_for_owners)))
    if message.status == "firing" and number > 1:  # under the old key, an acknowledged alert would stay quiet
        earlier = {"dedup_key": _numbered(key, number - 1), "event_action": "resolve"}
        post_json(channel.url, msgspec.json.encode(event | earlier))
    if message.status != "firing":  # a test leaves nothing open
        post_json(channel.url, msgspec.json.encode(event | {"event_action": "resolve"}))


def _numbered(key: str, number: int) -> str:
    return f"{key}-{number}" if number > 1 else key


def _trigger(message: Message, for_owner: bool) -> dict[str, object]:
    payload: dict[str, object] = {
        "summary": message.sentence[:_LONGEST_SUMMARY],
        "source": "wavewatch",
        "severity": "info",
    }
    if about := message.incident:
        names = {
            "source": about.node,
            "component": about.gpu,
            "group": about.job_name,
            "class": about.verdict,
        }
        payload |= {field: name[:_LONGEST_NAME] for field, name in names.items() if name}
        payload |= {"severity": about.severity, "timestamp": messages.rfc3339(about.opened_at)}
        details = {"cause": about.cause, "what_to_do": message.first_step(for_owner)}
        payload |= {"custom_details": details} if about.cause else {}
    links = [{"href": message.url, "text": "Open in wavewatch"}]
    return {"event_action": "trigger", "payload": payload, "links": links}

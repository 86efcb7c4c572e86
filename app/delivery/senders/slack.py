"""Slack's incoming webhooks."""

import re

import msgspec

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.delivery import messages
from wavewatch.app.delivery.channels import Channel
from wavewatch.app.delivery.posting import post_json

_LONGEST_SECTION = 3000


def send(context: Context, channel: Channel, delivery: Row) -> None:
    message = messages.decode(delivery.message)
    title, sentence = _escaped(message.title), _escaped(message.text(channel.route.is_for_owners))
    # As plain text, since the * and _ in kernel names are marks in Slack's own format.
    blocks = [
        {"type": "section", "text": {"type": "mrkdwn", "text": f"*<{_escaped(message.url)}|{title}>*"}},
        {"type": "section", "text": {"type": "plain_text", "text": sentence, "emoji": False}},
    ]
    if step := message.first_step(channel.route.is_for_owners):
        text = _escaped(f"What to do: {step}")
        blocks.append({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}})
    notification = f"{title}\n{sentence}\n{_escaped(message.url)}"
    post_json(channel.url, msgspec.json.encode({"text": notification, "mrkdwn": False, "blocks": blocks}))


def _escaped(text: str) -> str:
    """Unescaped, a job named <!channel> would ping everyone."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if len(text) <= _LONGEST_SECTION:
        return text
    return re.sub(r"&[a-z]*$", "", text[: _LONGEST_SECTION - 1]) + "…"

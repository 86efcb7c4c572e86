"""The message with its first step, signed if there is a secret."""

import hashlib
import hmac

import msgspec

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.delivery import messages
from wavewatch.app.delivery.channels import Channel
from wavewatch.app.delivery.posting import post_json


def send(context: Context, channel: Channel, delivery: Row) -> None:
    now, headers = int(context.now()), {"Wavewatch-Delivery": str(delivery.id)}
    step = messages.decode(delivery.message).first_step(channel.route.is_for_owners)
    fields = msgspec.json.decode(delivery.message, type=dict[str, msgspec.Raw])
    body = msgspec.json.encode({**fields, "what_to_do": step})
    if channel.secret:
        key = channel.secret.encode(errors="surrogateescape")
        signed = hmac.new(key, b"%d.%b" % (now, body), hashlib.sha256).hexdigest()
        headers["Wavewatch-Signature"] = f"t={now},v1={signed}"
    post_json(channel.url, body, headers)

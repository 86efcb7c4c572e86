"""The message as it is, signed if there is a secret."""

import hashlib
import hmac

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.delivery.channels import Channel
from wavewatch.app.delivery.posting import post_json


def send(context: Context, channel: Channel, delivery: Row) -> None:
    now, headers = int(context.now()), {"Wavewatch-Delivery": str(delivery.id)}
    if channel.secret:
        key = channel.secret.encode(errors="surrogateescape")
        signed = hmac.new(key, b"%d.%b" % (now, delivery.message), hashlib.sha256).hexdigest()
        headers["Wavewatch-Signature"] = f"t={now},v1={signed}"
    post_json(channel.url, delivery.message, headers)

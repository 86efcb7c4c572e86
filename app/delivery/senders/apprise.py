"""Mail, Teams, Discord, Telegram and the rest, through Apprise. It is large, so it is imported late."""

import logging
import re
from typing import TYPE_CHECKING

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.delivery import messages
from wavewatch.app.delivery.channels import Channel
from wavewatch.app.delivery.posting import DeliveryFailed

if TYPE_CHECKING:
    from apprise import Apprise

_ZERO_WIDTH = "\u200b"


def check_url(url: str) -> None:
    _notifier(url)


def send(context: Context, channel: Channel, delivery: Row) -> None:
    message = messages.decode(delivery.message)
    try:
        notifier = _notifier(channel.url)
    except ValueError as error:
        raise DeliveryFailed(str(error)) from error
    sentence = message.sentence
    if not channel.url.lower().startswith("mailto"):
        # Chat services find mentions and links even in plain text: @everyone, <!channel>, <https://a|b>.
        sentence = re.sub(r"@|<(?=[!#]|\w+:[^:])", rf"\g<0>{_ZERO_WIDTH}", sentence)
    tone = {"firing": "failure", "resolved": "success"}.get(message.status, "info")
    with notifier.notify(f"{sentence}\n\n{message.url}", message.title, tone, "text") as result:
        if not result:
            raise DeliveryFailed(_reason(" ".join(entry.message for entry in result.logs())))


def _notifier(url: str) -> "Apprise":
    for name in ("apprise", "urllib3"):  # their logs quote addresses and answers
        logger = logging.getLogger(name)
        logger.propagate = False
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())

    from apprise import Apprise, AppriseAsset

    # With threads or a deadline it would use one shared pool, which dead channels can fill.
    asset = AppriseAsset(async_mode=False, service_timeout=0, app_id="wavewatch", app_desc="wavewatch")
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise ValueError("Apprise does not understand the address")
    return Apprise(service, asset=asset)


def _reason(warnings: str) -> str:
    """Apprise's own words can hold a secret, so only what they come to is passed on."""
    if status := re.search(r"error=([1-5]\d\d)\b", warnings):
        return f"the receiver answers {status[1]}"
    if "connection error" in warnings.lower():
        return "cannot reach the receiver, or it refuses the login"
    return "the receiver does not take the message"

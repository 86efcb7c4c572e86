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
# smtplib's words for a refused recipient. A refusal to relay can be mended, so that is tried again.
_NO_SUCH_ADDRESS = re.compile(r"\{'[^']+': \(55[013], b(?![^)]*(?:5\.7\.|[Rr]elay))")


def check_url(url: str) -> None:
    _notifier(url)


def is_mail(url: str) -> bool:
    return url.lower().startswith(("mailto://", "mailtos://"))


def send(context: Context, channel: Channel, delivery: Row) -> None:
    message = messages.decode(delivery.message)
    try:
        notifier = _notifier(channel.url, delivery.recipient)
    except ValueError as error:
        raise DeliveryFailed(str(error)) from error
    step = message.first_step(channel.route.is_for_owners)
    sentence = message.text(channel.route.is_for_owners) + (f"\n\nWhat to do: {step}" if step else "")
    if not is_mail(channel.url):
        # Chat services find mentions and links even in plain text: @everyone, <!channel>, <https://a|b>.
        sentence = re.sub(r"@|<(?=[!#]|\w+:[^:])", rf"\g<0>{_ZERO_WIDTH}", sentence)
    tone = {"firing": "failure", "resolved": "success"}.get(message.status, "info")
    title = message.owners_title if delivery.recipient else message.title
    level = logging.DEBUG if delivery.recipient else None
    with notifier.notify(f"{sentence}\n\n{message.url}", title, tone, "text", log_level=level) as result:
        if not result:
            said = " ".join(entry.message for entry in result.logs())
            if delivery.recipient and _NO_SUCH_ADDRESS.search(said):
                raise DeliveryFailed(f"the mail server knows no {delivery.recipient}", permanent=True)
            raise DeliveryFailed(_reason(said))


def _notifier(url: str, recipient: str = "") -> "Apprise":
    for name in ("apprise", "urllib3"):  # their logs quote addresses and answers
        logger = logging.getLogger(name)
        logger.propagate = False
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())
    if recipient:  # only at this level does it give the mail server's answer
        logging.getLogger("apprise").setLevel(logging.DEBUG)

    from apprise import Apprise, AppriseAsset

    # With threads or a deadline it would use one shared pool, which dead channels can fill.
    asset = AppriseAsset(async_mode=False, service_timeout=0, app_id="wavewatch", app_desc="wavewatch")
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise ValueError("Apprise does not understand the address")
    if recipient:
        from apprise.plugins.email import NotifyEmail

        if not isinstance(service, NotifyEmail):
            raise ValueError("the address is no longer one for mail")
        service.targets = [(False, recipient)]  # set, so that no name is ever parsed as part of a URL
    return Apprise(service, asset=asset)


def _reason(warnings: str) -> str:
    """Apprise's own words can hold a secret, so only what they come to is passed on."""
    if status := re.search(r"error=([1-5]\d\d)\b", warnings):
        return f"the receiver answers {status[1]}"
    if "connection error" in warnings.lower():
        return "cannot reach the receiver, or it refuses the login"
    return "the receiver does not take the message"

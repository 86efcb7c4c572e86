"""Refuses a channel that cannot work. No error quotes an address or a secret."""

import re
from dataclasses import replace

from wavewatch.app.core.errors import Invalid
from wavewatch.app.core.forms import bad_field
from wavewatch.app.core.settings import Settings, check_http_url
from wavewatch.app.delivery.channels import Channel
from wavewatch.app.delivery.matching import check_template
from wavewatch.app.delivery.schemas import NAME_PATTERN
from wavewatch.app.delivery.senders import apprise


def checked(settings: Settings, channel: Channel) -> Channel:
    if not re.fullmatch(NAME_PATTERN, channel.name):
        raise bad_field("name", "use up to 40 small letters, digits, - and _")
    if not channel.locked:
        url = channel.url or (settings.pagerduty_url if channel.kind == "pagerduty" else "")
        channel = replace(channel, url=url, secret=channel.secret or None)
        _check_secrets(channel)
    if channel.mail_to:
        if not apprise.is_mail(channel.url):
            raise bad_field("mail_to", "this takes a channel of the kind apprise, with a mailto:// address")
        try:
            check_template(channel.mail_to)
        except ValueError as error:
            raise bad_field("mail_to", str(error)) from error
    if channel.match.fallback and channel.route.is_for_owners:
        raise bad_field(
            "fallback", "a channel for owners gets only their own jobs, so it cannot take the rest"
        )
    return channel


def _check_secrets(channel: Channel) -> None:
    try:
        (apprise.check_url if channel.kind == "apprise" else check_http_url)(channel.url)
    except ValueError as error:
        raise bad_field("url", str(error)) from error
    if channel.kind == "pagerduty" and not channel.secret:
        raise bad_field("secret", "PagerDuty needs the routing key")
    if channel.secret and channel.kind not in ("webhook", "pagerduty"):
        raise bad_field("secret", f"{channel.kind} takes none; its login is part of the address")
    if not (channel.url + (channel.secret or "")).isprintable():
        raise Invalid("the address or the secret holds a control character")

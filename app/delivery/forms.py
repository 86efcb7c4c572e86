"""Turns the text of the channels' form into settings, and back."""

from collections.abc import Mapping
from typing import get_args

from wavewatch.app.delivery.matching import AlertSeverity
from wavewatch.app.delivery.schemas import ChannelSummary
from wavewatch.app.rules.forms import labels_text, parse_labels
from wavewatch.model.causes import Domain

CHOICES = {"domain": get_args(Domain), "severity": get_args(AlertSeverity)}  # a checkbox for each
SECRET_FIELDS = ("url", "secret")


def read_channel(form: Mapping[str, str], known: ChannelSummary | None) -> dict[str, object]:
    """It leaves a blank address or secret out, so that the stored one stays."""
    values: dict[str, object] = {"secret": None} if "no_secret" in form else {}
    values |= {name: form[name] for name in SECRET_FIELDS if name in form}
    if "routing" not in form:  # without the form's own mark, no ticked box says nothing
        return values
    match: dict[str, object] = {
        name: [each for each in choices if f"{name}-{each}" in form] for name, choices in CHOICES.items()
    }
    match["owner"] = form.get("owner", "").replace(",", " ").split()
    text, labels = form.get("labels", ""), known.match.labels if known else {}
    match["labels"] = (
        labels if text == labels_text(labels) else parse_labels(text)
    )  # a value can hold a comma
    match["fallback"] = "fallback" in form
    return values | {"match": match, "mail_to": form.get("mail_to")}


def as_form(channel: ChannelSummary) -> dict[str, str]:
    match = channel.match
    ticked = [f"{name}-{each}" for name in CHOICES for each in getattr(match, name)]
    return dict.fromkeys([*ticked, *["fallback"] * match.fallback], "on") | {
        "name": channel.name,
        "kind": channel.kind,
        "owner": ", ".join(match.owner),
        "labels": labels_text(match.labels),
        "mail_to": channel.mail_to or "",
    }

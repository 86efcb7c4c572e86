from typing import Annotated

from fastapi import APIRouter, Path, Query

from wavewatch.app.access.callers import Admin
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import AnyOf, Listing, MaybePaged, Number, NumberFilter, Paged, page_of
from wavewatch.app.core.periods import During
from wavewatch.app.delivery import management, preview
from wavewatch.app.delivery.schemas import (
    NAME_PATTERN,
    ChannelChanges,
    ChannelSettings,
    ChannelSummary,
    Delivery,
    DeliveryState,
    Routing,
    RoutingGaps,
    Trial,
)

router = APIRouter(tags=["delivery"])
Name = Annotated[str, Path(pattern=NAME_PATTERN)]


@router.get("/channels")
def list_channels(context: Current, _: Admin, window: MaybePaged) -> Listing[ChannelSummary]:
    """All of them, by name. No reply holds a channel's secret or its whole address."""
    return page_of(management.list_channels(context), window)


@router.get("/channels/{name}")
def get_channel(context: Current, _: Admin, name: Name) -> ChannelSummary:
    return management.get_channel(context, name)


@router.put("/channels/{name}")
def set_channel(context: Current, caller: Admin, name: Name, settings: ChannelSettings) -> ChannelSummary:
    """Adds or replaces the channel, and takes what GET gives. Messages that wait go to the new address.

    `match` and `mail_to` stay if they are left out. `url` and `secret` are replaced together, unless the
    body is what GET gave.
    """
    return management.set_channel(context, caller.name, name, settings)


@router.patch("/channels/{name}")
def change_channel(context: Current, caller: Admin, name: Name, changes: ChannelChanges) -> ChannelSummary:
    """Changes only what is given, so a match can be changed without the address and the secret.

    Null removes `secret`, `match` or `mail_to`.
    """
    return management.change_channel(context, caller.name, name, changes)


@router.delete("/channels/{name}", status_code=204)
def remove_channel(context: Current, caller: Admin, name: Name) -> None:
    """Messages that wait for it fail. Its log stays."""
    management.remove_channel(context, caller.name, name)


@router.post("/channels/{name}/test")
def test_channel(context: Current, caller: Admin, name: Name) -> Delivery:
    """Sends a test message now, once. The reply's `state` says whether it arrived."""
    return management.send_test(context, caller.name, name)


@router.get("/routing")
def get_routing_gaps(context: Current, _: Admin) -> RoutingGaps:
    """The open incidents that no channel takes, and the kinds of alert that none would."""
    return preview.coverage(context)


@router.get("/routing/trial")
def try_routing(context: Current, _: Admin, trial: Annotated[Trial, Query()]) -> Routing:
    """Where such an incident would go. Nothing is sent."""
    return preview.try_case(context, trial)


@router.get("/incidents/{incident_id}/routing")
def get_routing(context: Current, _: Admin, incident_id: Number) -> Routing:
    """Who has been told of it, and who would be if it alerted now."""
    return preview.routing_of(context, incident_id)


@router.get("/deliveries")
def list_deliveries(
    context: Current,
    _: Admin,
    window: Paged,
    period: During,
    channel: str | None = None,
    incident_id: NumberFilter = None,
    state: AnyOf[DeliveryState] = (),
) -> Listing[Delivery]:
    """The delivery log of the last 30 days, newest first."""
    return management.list_deliveries(context, window, channel, incident_id, state, period)

"""Channels and deliveries as the API and the pages show them: never with a secret."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from wavewatch.app.delivery.channels import Kind
from wavewatch.app.delivery.messages import Status
from wavewatch.model.common import record

DeliveryState = Literal["waiting", "delivered", "failed"]
NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,39}$"


class ChannelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, str_strip_whitespace=True)

    kind: Kind
    url: Annotated[
        str | None, Field(max_length=4000, repr=False, description="PagerDuty's may be left out")
    ] = None
    secret: Annotated[
        str | None,
        Field(max_length=1000, repr=False, description="Signs a webhook, or is PagerDuty's routing key"),
    ] = None


@record
class Delivery:
    id: int
    channel: str
    incident_id: int | None
    status: Status
    state: DeliveryState
    attempts: int
    error: str | None
    created_at: float
    finished_at: float | None


@record
class ChannelSummary:
    name: str
    kind: Kind
    target: str  # the part of the address that is no secret
    source: Literal["option", "api"]
    waiting: int
    oldest_waiting_at: float | None
    error: str | None  # of the message that is being retried, else of the latest
    delivered_at: float | None

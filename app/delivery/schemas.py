"""Channels and deliveries as the API and the pages show them: never with a secret."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from wavewatch.app.delivery.channels import Kind
from wavewatch.app.delivery.matching import AlertSeverity, ChannelMatch
from wavewatch.app.delivery.messages import Status
from wavewatch.app.rules.schemas import ReadOnly, Words
from wavewatch.model.causes import Domain
from wavewatch.model.common import record

DeliveryState = Literal["waiting", "delivered", "failed"]
SecretState = Literal["encrypted", "unencrypted", "key-missing", "option"]
NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,39}$"


class ChannelChanges(BaseModel):
    """What is left out stays. Null removes the secret, the match or `mail_to`."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, str_strip_whitespace=True)

    url: Annotated[
        str | None, Field(max_length=4000, repr=False, description="PagerDuty's may be left out")
    ] = None
    secret: Annotated[
        str | None,
        Field(max_length=1000, repr=False, description="Signs a webhook, or is PagerDuty's routing key"),
    ] = None
    match: ChannelMatch | None = None
    mail_to: Annotated[
        str | None, Field(max_length=200, description="Mails each job's owner, as at {user}@example.org")
    ] = None


class ChannelSettings(ChannelChanges):
    """`url` and `secret` are replaced together, unless both are left out. The rest stays if left out."""

    kind: Kind
    target: Annotated[
        str | None, Field(description="As GET gave it. With it, a `url` or `secret` that is left out stays.")
    ] = None
    name: ReadOnly = None
    source: ReadOnly = None
    waiting: ReadOnly = None
    oldest_waiting_at: ReadOnly = None
    error: ReadOnly = None
    delivered_at: ReadOnly = None
    secrets: ReadOnly = None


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
    recipient: str | None = None  # an owner's mail address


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
    match: ChannelMatch
    mail_to: str | None
    secrets: SecretState  # how they are kept


class Trial(BaseModel):
    """A made-up incident."""

    domain: Domain = "job"
    severity: AlertSeverity = "critical"
    user: Words | None = None
    account: Words | None = None
    namespace: Words | None = None
    node: Annotated[Words | None, Field(description="Stands for its labels")] = None
    labels: Annotated[Words | None, Field(description="As rack=r01,zone=east")] = None


@record
class Destination:
    channel: str
    address: str | None  # an owner's
    as_owner: bool  # it hears only of its own job
    incident_id: int | None  # which the message is about
    told: bool  # the message has been queued


@record
class Routing:
    destinations: tuple[Destination, ...]
    nowhere: bool  # nobody takes it. For a fault of the cluster, a job's owner does not count


@record
class RoutingGap:
    """Alerts that no channel would take."""

    domain: Domain
    severity: tuple[AlertSeverity, ...]
    labels: tuple[dict[str, str], ...]  # of the nodes that it is true of; empty for all nodes
    some_owners: bool  # only where the job's owner has neither a channel nor an address


@record
class RoutingGaps:
    unrouted: tuple[int, ...]  # open incidents that have alerted, and that no channel takes
    gaps: tuple[RoutingGap, ...]

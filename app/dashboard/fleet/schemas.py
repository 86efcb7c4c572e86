"""The fleet's views as the API and the pages show them."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import BaseModel, Field

from wavewatch.app.core.listing import Listing
from wavewatch.app.jobs.status import JobStatus
from wavewatch.app.nodes.schemas import WORST_STATES_FIRST
from wavewatch.model.common import Origin, Vendor, record
from wavewatch.model.health import Health
from wavewatch.model.pulse import GAUGES

_Text = Annotated[str, Field(max_length=600)]
# Each GPU has one. See usage.py.
Usage = Literal["working", "hung", "held-idle", "paused", "free", "unavailable", "unknown"]
HitKind = Literal["node", "gpu", "job", "pod", "kernel", "upload", "fact", "record", "user", "incident"]


class MapQuery(BaseModel):
    """An empty value filters nothing."""

    show: Annotated[str, Field(pattern=f"^(|state|health|{'|'.join(GAUGES)})$", description="Or a gauge")] = (
        "state"
    )
    group: Annotated[str, Field(pattern="^(|vendor|model|job|user|(label|fact):.{1,200})$")] = ""
    vendor: Annotated[str, Field(pattern=f"^(|{'|'.join(get_args(Vendor))})$")] = ""
    model: _Text = ""
    job: _Text = ""
    job_id: Annotated[
        str, Field(pattern="^[0-9]{0,18}$", description="One of several jobs with one name")
    ] = ""
    user: _Text = ""
    state: Annotated[str, Field(pattern=f"^(|{'|'.join(WORST_STATES_FIRST)})$")] = ""
    health: Annotated[str, Field(pattern="^(|ok|warning|critical|unknown)$")] = ""
    usage: Annotated[str, Field(pattern=f"^(|{'|'.join(get_args(Usage))})$")] = ""
    suspect: Annotated[
        str, Field(pattern="^(|true)$", description="Only the suspects of hung and slow jobs")
    ] = ""
    label: Annotated[_Text, Field(description="KEY=VALUE, or several with commas between them")] = ""
    fact: Annotated[_Text, Field(description="NAME=VALUE, or several with commas between them")] = ""
    differs: Annotated[str, Field(pattern="^(|true)$", description="Only nodes that have drifted")] = ""
    first: Annotated[_Text, Field(description="Only nodes from this name on")] = ""
    last: Annotated[_Text, Field(description="Only nodes up to this name")] = ""


@record
class GpuCell:
    id: str
    index: int
    state: str  # an activity, or "silent"
    value: float | None  # of the gauge that is shown
    health: Health
    usage: Usage
    held: bool = False  # it is idle, and not free: a process has it open
    suspect_in: int | None = None  # an incident


@record
class NodeCells:
    name: str
    gpus: list[GpuCell]
    differs: bool  # from the other nodes with its GPU model


@record
class Block:
    """The GPUs of some neighbouring nodes."""

    first: str
    last: str
    gpu_count: int
    state: str  # the worst
    state_count: int
    value: float | None  # the highest
    health: Health  # the worst
    health_count: int
    hung_count: int  # GPUs of hung jobs
    suspect_count: int


@record
class MapJob:
    id: int
    user: str | None
    status: JobStatus


@record
class MapGroup:
    name: str | None  # None: the GPUs with no such value, or all where nothing is grouped
    merged: int  # above 0: this stands for so many further groups
    gpu_count: int
    nodes: list[NodeCells]  # a small map has these,
    blocks: list[Block]  # and a large one these
    job: MapJob | None = None  # where it is grouped by job


@record
class FleetMap:
    node_count: int  # of the whole fleet
    gpu_count: int
    states: dict[str, int]
    usages: dict[Usage, int]  # they add up to `gpu_count`
    differing_nodes: int
    origins: tuple[Origin, ...]
    unread_nodes: int  # of a large fleet: their GPUs, or their jobs and users, are still being read
    oldest_pulse_at: float | None
    choices: dict[str, list[str]]  # for each filter, some of its values
    matching_states: dict[str, int]  # from here on, of what passes the filters
    matching_healths: dict[Health, int]
    matching_usages: dict[Usage, int]
    matching_suspects: int
    highest: float | None
    groups: list[MapGroup]


@record
class Gap:
    """One reason why some nodes cannot do something."""

    detail: str
    remedy: str | None
    node_count: int
    nodes: list[str]  # the first few


@record
class NodeCoverage:
    name: str
    origin: Origin | None
    detects: bool
    detection: str | None  # how, or why not
    captures: bool
    capture: str | None
    differs: bool  # from the other nodes with its GPU model


@record
class Coverage:
    node_count: int
    unread_nodes: int
    detecting: int
    capturing: int
    detection_gaps: list[Gap]
    capture_gaps: list[Gap]
    items: list[NodeCoverage]  # those with gaps first
    next: str | None


@record
class Hit:
    kind: HitKind
    name: str
    detail: str
    path: str  # of its page
    status: JobStatus | None = None  # of a job


class Found(NamedTuple):
    total: int
    hits: list[Hit]  # some of them


@dataclass(frozen=True)
class Hits(Listing[Hit]):
    counts: dict[HitKind, int]  # of all that were found

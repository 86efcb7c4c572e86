"""The parts of the API's answers that the client shows.

The server may be of another release, so words are plain strings, and what 0.1.0 lacks has a default.
"""

from typing import Any

from msgspec import Struct


class Page(Struct):
    items: list[dict[str, Any]]
    next: str | None


class Reason(Struct):
    code: str
    message: str


class Failure(Struct):
    error: Reason


class Suspect(Struct):
    node: str | None = None
    rank: int | None = None
    pid: int | None = None
    pci_address: str | None = None
    gpu_index: int | None = None


class Cause(Struct):
    kind: str
    domain: str
    action: str
    suspects: tuple[Suspect, ...] = ()
    function: str | None = None
    file: str | None = None
    line: int | None = None


class Entry(Struct):
    at: float
    kind: str
    text: str


class Stack(Struct):
    ranks: str
    rank_count: int
    frames: tuple[str, ...]
    own: tuple[bool, ...]
    has_suspect: bool = False
    branches: tuple["Stack", ...] = ()


class Incident(Struct):
    id: int
    state: str
    kind: str
    verdict: str
    severity: str
    summary: str
    evidence: tuple[str, ...]
    origin: str
    job_id: int | None
    job_name: str | None
    user: str | None
    node: str | None
    suspect: Suspect | None
    held: str | None
    gpu_hours_lost: float
    since: float
    paged_at: float | None
    resolved_at: float | None
    resolution: str | None
    folded_into: int | None = None
    acknowledged_by: str | None = None
    cause: Cause | None = None
    gpu_hours_counted: float | None = None  # an older server lacks it
    # A list's items lack the rest.
    timeline: tuple[Entry, ...] = ()
    stacks: tuple[Stack, ...] = ()
    folded: tuple[int, ...] = ()
    next_steps: tuple[str, ...] = ()


class Process(Struct):
    pid: int
    rank: int | None = None
    job_name: str | None = None
    program: str | None = None


class Rank(Struct):
    node: str
    process: Process
    state: str


class Story(Struct):
    evidence: list[str]
    next_steps: list[str]
    timeline: list[Entry]
    suspect: Rank | None
    to_capture: Rank | None


class EndReason(Struct):
    incident_id: int | None = None


class Ending(Struct):
    kind: str
    summary: str
    cause: Cause | None
    reasons: tuple[EndReason, ...]


class Pace(Struct):
    percent: float | None = None


class Job(Struct):
    id: int
    name: str
    user: str | None
    origin: str
    started_at: float
    ended_at: float | None
    incident: int | None
    status: str | None = None  # an older server gives none
    held_idle_s: float | None = None
    ranks: tuple[Rank, ...] = ()
    ending: Ending | None = None
    pace: Pace | None = None
    incidents: tuple[Incident, ...] = ()


class Hit(Struct):
    kind: str
    name: str


class Action(Struct):
    kind: str
    state: str
    dry_run: bool
    origin: str
    incident_id: int
    node: str | None
    job_name: str | None
    detail: str | None
    created_at: float


class ActionModes(Struct):
    drain: str
    restart: str


class ActionStatus(Struct):
    settings: ActionModes
    stopped_because: str | None
    drained_nodes: tuple[str, ...]
    most_drained: int
    node_count: int
    allow_drain_count: int
    allow_restart_count: int
    actions: tuple[Action, ...]

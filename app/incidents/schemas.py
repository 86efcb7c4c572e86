"""Incidents as the API, the pages and the webhook show them."""

from typing import Any, Literal

import msgspec
import zstandard

from wavewatch.app.core.schema import Row
from wavewatch.app.incidents.lost_time import gpu_hours_affected, gpu_hours_lost
from wavewatch.model.causes import Cause
from wavewatch.model.common import Origin, Severity, record
from wavewatch.model.host import HostContext
from wavewatch.model.jobs import Rank
from wavewatch.model.probes import StackBranch


@record
class SuspectRank:
    node: str
    pid: int
    rank: int | None
    gpu: str | None
    gpu_index: int | None


@record
class Incident:
    id: int
    state: Literal["open", "resolved"]
    kind: str  # job, gpu, node, fleet (many jobs or nodes together) or pool
    verdict: str
    severity: Severity  # critical once it has alerted, unless a rule says otherwise
    summary: str
    evidence: tuple[str, ...]
    origin: Origin
    job_id: int | None
    job_name: str | None
    user: str | None
    node: str | None
    gpu: str | None
    suspect: SuspectRank | None
    capture_id: int | None
    held: str | None  # why it does not alert
    gpu_count: int
    gpu_hours_lost: float  # its time by its GPUs, of any incident; to add up, use gpu_hours_counted
    since: float
    opened_at: float
    updated_at: float
    paged_at: float | None
    resolved_at: float | None
    resolution: str | None
    folded_into: int | None = None  # the incident of its cause, which alerts for both
    acknowledged_at: float | None = None
    acknowledged_by: str | None = None
    escalated_at: float | None = None
    calm_since: float | None = None  # it is well for now, and stays open because it has come back before
    check: str | None = None  # the detector that found it
    cause: Cause | None = None
    alert_count: int = 0  # it alerts again when it gets worse
    account: str | None = None  # in Slurm
    namespace: str | None = None  # in Kubernetes
    gpu_hours_counted: float = 0  # what the pages and the reports count as lost


@record
class LogEntry:
    at: float
    kind: str
    text: str


@record
class IncidentDetail(Incident):
    ranks: tuple[Rank, ...]
    timeline: tuple[LogEntry, ...]
    host: HostContext | None = None  # the suspect's Python stack, and the job's communicators
    folded: tuple[int, ...] = ()  # the incidents that have this one as their cause
    stacks: tuple[StackBranch, ...] = ()  # of all its ranks, as one tree


_PLAIN = (
    *("id", "kind", "verdict", "severity", "summary", "origin", "job_id", "job_name", "user", "node", "gpu"),
    *("capture_id", "held", "gpu_count", "since", "opened_at", "updated_at", "paged_at", "resolved_at"),
    *("resolution", "folded_into", "acknowledged_at", "acknowledged_by", "escalated_at", "calm_since"),
    *("alert_count", "account", "namespace"),
)


def incident_fields(row: Row, now: float) -> dict[str, Any]:
    columns = row._mapping
    return {name: columns[name] for name in _PLAIN} | {
        "state": "open" if row.resolved_at is None else "resolved",
        "evidence": msgspec.json.decode(row.evidence, type=tuple[str, ...]),
        "suspect": msgspec.json.decode(row.suspect, type=SuspectRank | None),
        "check": row.check_name,
        "cause": row.cause and msgspec.json.decode(row.cause, type=Cause),
        "gpu_hours_lost": round(gpu_hours_affected(row, now), 4),
        "gpu_hours_counted": round(gpu_hours_lost(row, now), 4),
    }


def stacks_of(packed: bytes | None) -> tuple[StackBranch, ...]:
    return msgspec.json.decode(zstandard.decompress(packed), type=tuple[StackBranch, ...]) if packed else ()


def ranks_of(packed: bytes) -> tuple[Rank, ...]:
    return msgspec.json.decode(zstandard.decompress(packed), type=tuple[Rank, ...])

"""Incidents as the reconciler reads them."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, select

from wavewatch.app.core.schema import Row
from wavewatch.app.incidents.tables import incidents
from wavewatch.diagnosis.endings import Resolution
from wavewatch.model.actions import OnHang
from wavewatch.model.common import Origin, Severity

ACTIONS_STOPPED = "actions-stopped"  # the check of the one incident of the fleet that is no group


class Alerting(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the latest finding and the rules say about an alert. It is stored, so fields have defaults."""

    due: bool = False
    immediate: bool = False  # it alerts even if something that follows from it has
    muted: str | None = None  # by a silence or a rule, and why
    held: str | None = None  # by its detector
    severity: Severity = "critical"
    escalate_after_s: float | None = None
    explains: tuple[str, ...] = ()
    follows: tuple[str, ...] = ()
    group: str | None = None
    group_size: int = 0
    traits: tuple[str, ...] = ()  # what it can have in common with the others of a group
    suffix: str = ""  # of its summary, on what is folded into it
    ending: Resolution | None = None  # it is over, and resolves once it has alerted
    certain: bool = False  # the hang cannot end by itself
    on_hang: OnHang | None = None  # what the job, or else a rule, asks for
    restart_after_s: float | None = None
    affected: tuple[int, ...] = ()  # the jobs that a fault of a GPU or a node hits now


class IncidentRecord(NamedTuple):
    id: int
    subject: str
    open_scope: str | None
    kind: str
    origin: Origin
    check_name: str | None
    verdict: str
    severity: Severity
    summary: str
    evidence: bytes
    suspect: bytes
    cause: bytes | None
    job_id: int | None
    job_name: str | None
    user: str | None
    account: str | None
    namespace: str | None
    workload: str | None
    node: str | None
    gpu: str | None
    gpu_count: int
    capture_id: int | None
    charged_node: str | None
    by_design: bool | None
    lost_share: float | None
    held: str | None
    folded_into: int | None
    level: int
    alerted_level: int
    alert_count: int
    since: float
    opened_at: float
    updated_at: float
    worsened_at: float | None
    paged_at: float | None
    acknowledged_by: str | None
    escalated_at: float | None
    resolved_at: float | None
    came_back: bool | None
    calm_since: float | None
    moving_s: float
    lasted_s: float | None
    pause_s: float | None
    recovering_since: float | None
    progress_at: float | None
    alerting: Alerting

    @property
    def is_group(self) -> bool:
        return self.kind == "fleet" and self.check_name != ACTIONS_STOPPED

    @property
    def device(self) -> str | None:
        """The PCI address in a subject such as node:7:0000:3b:00.0, or a network port's name."""
        name = self.subject.split(":", 2)[-1]
        of_a_port = self.kind == "node" and self.verdict.startswith("port-")
        return name if of_a_port or (self.kind == "gpu" and name != "driver") else None


_RECORDS = select(*(incidents.c[name] for name in IncidentRecord._fields)).order_by(incidents.c.id)
_TRACKED = _RECORDS.where(incidents.c.open_scope.in_(bindparam("scopes")))
_DECODER = msgspec.json.Decoder(Alerting)


def find_incidents(db: Connection, *conditions: ColumnElement[bool]) -> list[IncidentRecord]:
    return _records(db.execute(_RECORDS.where(*conditions)))


def _records(rows: Iterable[Row]) -> list[IncidentRecord]:
    return [IncidentRecord._make((*row[:-1], _DECODER.decode(row[-1] or b"{}"))) for row in rows]


def tracked(db: Connection, *scopes: str) -> list[IncidentRecord]:
    """The open incidents of some jobs or nodes, and those that an operator has resolved while they last."""
    return _records(db.execute(_TRACKED, {"scopes": scopes}))

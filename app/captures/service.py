"""Looks captures up."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, select

from wavewatch.app.captures.host import unpack_host
from wavewatch.app.captures.scoped import is_visible
from wavewatch.app.captures.tables import captures
from wavewatch.app.captures.uploads import (
    Attachment,
    attachments_of,
    belongs_to,
    found_by,
    names_of,
    own_or_attached,
)
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import AnyOf, Listing, NumberFilter, SearchText, Window, matching, page
from wavewatch.app.core.periods import Period
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.nodes.tables import nodes
from wavewatch.formats.packing import unpack
from wavewatch.model.common import Origin, record
from wavewatch.model.findings import Findings
from wavewatch.model.host import HostContext
from wavewatch.model.messages import CaptureRequest
from wavewatch.model.processes import Process
from wavewatch.model.verdicts import Diagnosis, Verdict

State = Literal["requested", "received", "done", "failed"]
_PLAIN = (
    *("id", "state", "origin", "name", "automatic", "requested_by", "requested_at"),
    *("finished_at", "duration_s", "attached", "failure", "verdict", "summary", "kernel"),
)
_OWNERS = ("job_id", "incident_id")
_CAPTURES = select(*(captures.c[name] for name in _PLAIN), captures.c.process, nodes.c.name.label("node"))
_CAPTURES = _CAPTURES.join_from(captures, nodes, isouter=True)


@record
class CaptureSummary:
    id: int
    state: State
    origin: Origin
    node: str | None  # None for an upload
    process: Process | None
    job_id: int | None  # of an upload, the last that it was attached to
    incident_id: int | None
    automatic: bool
    requested_by: str
    requested_at: float
    finished_at: float | None
    duration_s: float | None
    attached: bool | None  # False: the node refused
    failure: str | None
    verdict: Verdict | None  # None until it is done; a failed capture never has one
    summary: str | None
    kernel: str | None
    name: str | None = None  # of an upload


@record
class CaptureDetail(CaptureSummary):
    diagnosis: Diagnosis | None
    host: HostContext | None = None  # a failed capture can have it too
    attachments: tuple[Attachment, ...] = ()
    other_names: tuple[str, ...] = ()  # that find an upload too: its earlier ones, and its files'


@dataclass(frozen=True, kw_only=True)
class CaptureFilter(Period):
    state: AnyOf[State] = ()
    verdict: AnyOf[Verdict] = ()
    origin: AnyOf[Origin] = ()
    incident_id: NumberFilter = None
    job_id: NumberFilter = None
    node: str | None = None
    uploaded: bool | None = None
    q: SearchText = ""


def list_captures(
    context: Context, scope: Scope, window: Window, wanted: CaptureFilter, *conditions: ColumnElement[bool]
) -> Listing[CaptureSummary]:
    c = captures.c
    owners = {"incident_id": wanted.incident_id, "job_id": wanted.job_id}
    query = matching(_captures(scope), (nodes.c.name, wanted.node), (c.origin, wanted.origin))
    query = matching(query, (c.state, wanted.state), (c.verdict, wanted.verdict))
    query = query.where(*wanted.holds(c.requested_at), *conditions)
    query = query.where(
        *(belongs_to(scope, name, value) for name, value in owners.items() if value is not None)
    )
    if wanted.uploaded is not None:
        query = query.where(c.node_id.is_(None) if wanted.uploaded else c.node_id.is_not(None))
    if text := wanted.q.strip():
        query = query.where(found_by(scope, text))
    with context.database.read() as db:
        return page(db, query, c.id, window, lambda row: CaptureSummary(**_summary(row)))


def get_capture(context: Context, scope: Scope, capture_id: int) -> CaptureDetail:
    with context.database.read() as db:
        row = db.execute(
            _captures(scope)
            .add_columns(captures.c.diagnosis, captures.c.host)
            .where(captures.c.id == capture_id)
        ).first()
        if row is None:
            raise NotFound(f"there is no capture {capture_id}")
        attached, names = (
            ((), []) if row.node else (attachments_of(db, scope, capture_id), names_of(db, capture_id))
        )
    diagnosis = msgspec.json.decode(row.diagnosis, type=Diagnosis) if row.diagnosis else None
    return CaptureDetail(
        **_summary(row),
        diagnosis=diagnosis,
        host=unpack_host(row.host),
        attachments=attached,
        other_names=tuple(each for each in names if each != row.name and not scope.limited),
    )


def _captures(scope: Scope) -> Select[Any]:
    owners = (own_or_attached(scope, name).label(name) for name in _OWNERS)
    return _CAPTURES.add_columns(*owners).where(is_visible(scope))


def load_findings(context: Context, capture_id: int) -> Findings:
    """Only after `get_capture` has found it within the caller's scope."""
    query = select(captures.c.findings).where(captures.c.id == capture_id, captures.c.state == "done")
    with context.database.read() as db:
        packed = db.scalar(query)
    if packed is None:
        raise NotFound(f"capture {capture_id} holds no waves")
    return unpack(packed)


def _summary(row: Row) -> dict[str, Any]:
    process = msgspec.json.decode(row.process, type=Process) if row.process else None
    return {name: row._mapping[name] for name in (*_PLAIN, *_OWNERS, "node")} | {"process": process}


def waiting_requests(db: Connection, node_id: int | None = None) -> dict[int, tuple[CaptureRequest, ...]]:
    c = captures.c
    query = select(c.key, c.node_id, c.process, c.automatic).where(c.state == "requested").order_by(c.id)
    waiting: dict[int, tuple[CaptureRequest, ...]] = defaultdict(tuple)
    for row in db.execute(query if node_id is None else query.where(c.node_id == node_id)):
        process = msgspec.json.decode(row.process, type=Process)
        request = CaptureRequest(
            id=row.key, pid=process.pid, start_ticks=process.start_ticks, automatic=row.automatic
        )
        waiting[row.node_id] += (request,)
    return waiting

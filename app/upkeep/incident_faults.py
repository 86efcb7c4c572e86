"""Copies what the checks have found in a GPU's hardware to its record, before the incidents expire."""

import msgspec
from sqlalchemy import Connection, exists, func, or_, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.rows import insert_if_new
from wavewatch.app.core.schema import Row
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.nodes.record_tables import gpu_faults, gpu_placements
from wavewatch.app.nodes.records.faults import MISSING, add_symptom, latest_fault
from wavewatch.app.nodes.records.health import save_health
from wavewatch.app.nodes.records.schemas import Symptom
from wavewatch.app.nodes.tables import nodes
from wavewatch.app.upkeep.tables import recorded_findings
from wavewatch.diagnosis.hardware_faults import SAME_FAULT_S
from wavewatch.model.causes import Cause

_AT_ONCE = 10  # pulses wait behind each transaction
_TOGETHER_S = 120
_FROM_EVENTS = ("driver-fault", "driver-warning")  # their events are judged one by one
_c, _p = incidents.c, gpu_placements.c
_FINDING = func.coalesce(_c.check_name, "")
_RECORDED = exists().where(recorded_findings.c.incident_id == _c.id, recorded_findings.c.finding == _FINDING)
_NEW = (
    select(_c.id, _c.subject, _c.node, _c.gpu, _c.cause, _c.summary, _c.job_name, _c.updated_at)
    .add_columns(_FINDING.label("finding"), func.coalesce(_c.worsened_at, _c.since).label("at"))
    .where(_c.kind != "job", _c.gpu.is_not(None), _FINDING.not_in(_FROM_EVENTS), ~_RECORDED)
)


def record_incidents(context: Context, resolved_since: float) -> bool:
    """Of those that are open, or were resolved since then. Says whether more may be waiting."""
    recent = _NEW.where(or_(_c.open_scope >= "", _c.resolved_at >= resolved_since))
    with context.database.read() as db:
        rows = db.execute(recent.order_by(_c.id + 0).limit(_AT_ONCE)).all()  # + 0: or SQLite reads them all
    if not rows:
        return False
    with context.database.write() as db:
        for row in rows:
            is_new = insert_if_new(db, recorded_findings, {"incident_id": row.id, "finding": row.finding})
            if is_new and _is_of_the_gpu(db, row) and (placement := _placement(db, row)):
                _record(db, placement, row)
                save_health(context, db, placement)
    return len(rows) == _AT_ONCE


def _is_of_the_gpu(db: Connection, row: Row) -> bool:
    """A driver that hangs takes all its GPUs with it, so that counts only against a GPU that failed alone."""
    cause = msgspec.json.decode(row.cause or b"null", type=Cause | None)
    if cause is None or cause.domain != "node":
        return False
    at = func.coalesce(_c.worsened_at, _c.since)
    together = (_c.node == row.node, _c.kind == "gpu", at.between(row.at - _TOGETHER_S, row.at + _TOGETHER_S))
    return cause.kind != "driver" or not db.scalar(select(exists().where(*together, _c.gpu != row.gpu)))


def _placement(db: Connection, row: Row) -> Row | None:
    query = select(gpu_placements).join(nodes).where(nodes.c.name == row.node, _p.identity == row.gpu)
    found = db.execute(query.order_by(_p.id.desc())).all()
    placement = next((each for each in found if each.since <= row.at), found[-1] if found else None)
    if placement and row.finding == MISSING:
        moved = exists().where(_p.record_id == placement.record_id, _p.id > placement.id)
        return None if db.scalar(select(moved)) else placement
    return placement


def _record(db: Connection, placement: Row, row: Row) -> None:
    # An incident that opens as the GPU's last one resolves goes on with the same fault.
    just_before = (_c.subject == row.subject, _c.id < row.id, _c.resolved_at >= row.at - _TOGETHER_S)
    began = db.scalar(select(func.min(_c.since)).where(*just_before)) or row.at
    fault = latest_fault(db, placement, row.at, gpu_faults.c.last_at >= began - SAME_FAULT_S)
    is_later_finding = fault and fault.incident_id == row.id
    symptom = Symptom(
        name=row.finding, text=_anonymous(row), at=row.updated_at if is_later_finding else row.at
    )
    add_symptom(db, placement, fault, symptom, incident_id=row.id)


def _anonymous(row: Row) -> str:
    """A summary says first what is wrong, and then which jobs that hits."""
    first: str = row.summary.partition(". ")[0].removesuffix(".")[:300] + "."
    return "" if row.job_name and f"job {row.job_name}" in first else first

"""Opens, updates, pages and resolves incidents. Each change and its message share one transaction."""

from typing import Literal

import msgspec
import zstandard
from sqlalchemy import Connection, insert, select, update

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.delivery.service import announce
from wavewatch.app.incidents.schemas import Incident, SuspectRank, incident_fields
from wavewatch.app.incidents.tables import incident_log, incidents
from wavewatch.diagnosis.paging import Paging
from wavewatch.model.common import Origin, record
from wavewatch.model.jobs import Rank

Resolution = Literal["went-on", "cleared", "stopped", "ended-while-stalled", "recovered", "expired", "unseen"]
_RESOLUTIONS: dict[Resolution, str] = {
    "went-on": "The job went on.",
    "cleared": "A capture shows that the job is working.",
    "stopped": "The kernels have ended, and the job is idle.",
    "ended-while-stalled": "The job ended while it stood still.",
    "recovered": "It answers again.",
    "expired": "The driver has reported nothing more.",
    "unseen": "Its nodes have been silent for a long time.",
}


@record
class Situation:
    """What is wrong with a subject now."""

    kind: Literal["job", "gpu", "node"]
    origin: Origin
    verdict: str
    summary: str
    since: float
    paging: Paging
    evidence: tuple[str, ...] = ()
    gpu_count: int = 0
    job: Row | None = None
    node: str | None = None
    gpu: str | None = None
    suspect: SuspectRank | None = None
    capture_id: int | None = None
    ranks: tuple[Rank, ...] = ()


def open_incident(db: Connection, subject: str) -> Row | None:
    return db.execute(select(incidents).where(incidents.c.open_subject == subject).with_for_update()).first()


def log(db: Connection, incident_id: int, now: float, kind: str, text: str) -> None:
    db.execute(insert(incident_log).values(incident_id=incident_id, at=now, kind=kind, text=text))


def report(context: Context, db: Connection, subject: str, situation: Situation) -> int:
    now, known, job = context.now(), open_incident(db, subject), situation.job
    paged = known is not None and known.paged_at is not None
    values: dict[str, object] = {
        "verdict": situation.verdict,
        "summary": situation.summary,
        "node": situation.node,
        "gpu": situation.gpu,
        "gpu_count": situation.gpu_count,
        "capture_id": situation.capture_id,
        "held": None if paged else situation.paging.held,
        "suspect": msgspec.json.encode(situation.suspect),
        "evidence": msgspec.json.encode(situation.evidence),
    }
    changed = {name for name, value in values.items() if known is None or known._mapping[name] != value}
    if changed:
        values |= {"updated_at": now, "ranks": zstandard.compress(msgspec.json.encode(situation.ranks), 1)}
    if known is None:
        values |= {
            "subject": subject,
            "open_subject": subject,
            "kind": situation.kind,
            "origin": situation.origin,
        }
        values |= {"since": situation.since, "opened_at": now}
        if job is not None:
            values |= {"job_id": job.id, "job_name": job.name, "user": job.user, "workload": job.workload}
        incident_id: int = db.execute(insert(incidents).values(values).returning(incidents.c.id)).scalar_one()
        log(db, incident_id, now, "opened", situation.summary)
    else:
        incident_id = known.id
        if changed:
            db.execute(update(incidents).where(incidents.c.id == incident_id).values(values))
        if changed & {"verdict", "suspect"}:
            log(db, incident_id, now, "changed", situation.summary)
    if "held" in changed and values["held"]:
        log(db, incident_id, now, "held", f"It does not page: {values['held']}.")
    if situation.paging.page and not paged:
        page(context, db, incident_id)
    return incident_id


def page(context: Context, db: Connection, incident_id: int) -> None:
    now = context.now()
    db.execute(update(incidents).where(incidents.c.id == incident_id).values(paged_at=now, held=None))
    log(db, incident_id, now, "paged", "The incident pages.")
    announce(context, db, "firing", _load(db, incident_id, now))


def resolve(context: Context, db: Connection, incident: Row, resolution: Resolution) -> None:
    now = context.now()
    ending = {"open_subject": None, "resolved_at": now, "updated_at": now, "resolution": resolution}
    db.execute(update(incidents).where(incidents.c.id == incident.id).values(ending))
    log(db, incident.id, now, "resolved", _RESOLUTIONS[resolution])
    resolved = _load(db, incident.id, now)
    if resolved.paged_at is not None:
        announce(context, db, "resolved", resolved)


def _load(db: Connection, incident_id: int, now: float) -> Incident:
    row = db.execute(select(incidents).where(incidents.c.id == incident_id)).one()
    return Incident(**incident_fields(row, now))


def ranks_of(incident: Row) -> tuple[Rank, ...]:
    return msgspec.json.decode(zstandard.decompress(incident.ranks), type=tuple[Rank, ...])

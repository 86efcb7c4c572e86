"""Attaches uploads to jobs and incidents. No detector reads an attachment, so none changes a live verdict."""

from sqlalchemy import Connection, delete, insert, select, update

from wavewatch.app.access import audit
from wavewatch.app.captures.scoped import is_of, is_visible
from wavewatch.app.captures.tables import attachments, captures
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict, Invalid, NotFound
from wavewatch.app.core.filters import clip
from wavewatch.app.core.roles import Caller
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents import timeline
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.ingest.uploads.targets import takes_uploads
from wavewatch.app.jobs.service import find_job
from wavewatch.app.jobs.tables import jobs

_c = attachments.c


def attach(
    context: Context, caller: Caller, capture_id: int, job_id: int | None, incident_id: int | None
) -> None:
    _need_one(job_id, incident_id)
    with timeline.writing(context) as db:
        add_attachments(db, context.now(), caller, capture_id, job_id, incident_id)


def add_attachments(
    db: Connection, now: float, caller: Caller, capture_id: int, job_id: int | None, incident_id: int | None
) -> None:
    """Only within `timeline.writing`. What is attached to a job's hang is attached to that job too."""
    actor, scope = caller.name, caller.scope
    upload, job_ids = _find_upload(db, scope, capture_id), {job_id} - {None}
    if incident_id is not None:
        c = incidents.c
        query = select(c.kind, jobs.c.id.label("job_id")).outerjoin(jobs, jobs.c.id == c.job_id)
        incident = db.execute(query.where(c.id == incident_id, takes_uploads(scope))).first()
        if incident is None:
            raise NotFound(f"there is no incident {incident_id}")
        if _add(db, now, actor, capture_id, "incident", incident_id):
            text = f"{actor} attached {_title(upload)}: {clip(upload.summary, 500)}"
            timeline.log(db, incident_id, now, "upload", text)
        job_ids.add(incident.job_id if incident.kind == "job" else None)
    for each in sorted(each for each in job_ids if each is not None):
        _add(db, now, actor, capture_id, "job", each, job_name=find_job(db, scope, each).name)


def detach(
    context: Context, caller: Caller, capture_id: int, job_id: int | None, incident_id: int | None
) -> None:
    _need_one(job_id, incident_id)
    now, actor = context.now(), caller.name
    with timeline.writing(context) as db:
        upload = _find_upload(db, caller.scope, capture_id)
        for kind, target in (("job", job_id), ("incident", incident_id)):
            its = delete(attachments).where(_c.capture_id == capture_id, _c[f"{kind}_id"] == target)
            if target is not None and db.execute(its.where(is_of(caller.scope, attachments))).rowcount:
                audit.note(db, now, actor, "capture.detached", f"capture {capture_id} from {kind} {target}")
                if kind == "incident":
                    timeline.log(db, target, now, "upload", f"{actor} detached {_title(upload)}.")


def _add(
    db: Connection, now: float, actor: str, capture_id: int, kind: str, target: int, **more: str
) -> bool:
    """Whether it is new. A repeat renews the time, by which it belongs to a job's latest run."""
    its = update(attachments).where(_c.capture_id == capture_id, _c[f"{kind}_id"] == target)
    if db.execute(its.values(attached_at=now)).rowcount:
        return False
    values = {"capture_id": capture_id, f"{kind}_id": target, "attached_by": actor, "attached_at": now}
    db.execute(insert(attachments).values(values | more))
    audit.note(db, now, actor, "capture.attached", f"capture {capture_id} to {kind} {target}")
    return True


def _find_upload(db: Connection, scope: Scope, capture_id: int) -> Row:
    c = captures.c
    row = db.execute(
        select(c.id, c.node_id, c.name, c.summary).where(c.id == capture_id, is_visible(scope))
    ).first()
    if row is None:
        raise NotFound(f"there is no capture {capture_id}")
    if row.node_id is not None:
        raise Conflict(f"capture {capture_id} is a node's, and only an upload can be attached")
    return row


def _need_one(job_id: int | None, incident_id: int | None) -> None:
    if job_id is None and incident_id is None:
        raise Invalid("choose a job or an incident", field="job_id")


def _title(upload: Row) -> str:
    return f"upload {upload.id}" + (f" ({clip(upload.name, 60)})" if upload.name else "")

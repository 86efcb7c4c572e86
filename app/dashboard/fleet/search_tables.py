"""Searches the database. Only the hits in `span` are made."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from sqlalchemy import Connection, Select, func, or_, select

from wavewatch.app.captures import scoped as captures_scope
from wavewatch.app.captures.tables import captures
from wavewatch.app.captures.uploads import found_by
from wavewatch.app.core.schema import Row, storable
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet.schemas import Found, Hit, HitKind
from wavewatch.app.dashboard.list_filters import number_in
from wavewatch.app.incidents import scoped as incidents_scope
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.status import JOB_STATUS
from wavewatch.app.jobs.tables import jobs
from wavewatch.app.nodes.record_tables import gpu_records
from wavewatch.diagnosis.wording import count, short_name


def _found(db: Connection, query: Select[*tuple[Any, ...]], span: slice, hit: Callable[[Row], Hit]) -> Found:
    rows = db.execute(query.slice(span.start, span.stop)).all()
    total = len(rows)
    if span.start or total == span.stop:
        total = db.scalar(select(func.count()).select_from(query.order_by(None).subquery())) or 0
    return Found(total, list(map(hit, rows)))


def _incidents(db: Connection, scope: Scope, text: str, span: slice) -> Found:
    def hit(row: Row) -> Hit:
        detail = "open" if row.resolved_at is None else "resolved"
        return Hit(kind="incident", name=f"Incident {row.id}", detail=detail, path=f"/incidents/{row.id}")

    if not (number := number_in(text, "incident")) or not number[1]:  # a bare number is a job's name
        return Found(0, [])
    c = incidents.c
    query = select(c.id, c.resolved_at).where(c.id == int(number[2]), incidents_scope.is_visible(scope))
    return _found(db, query, span, hit)


def _records(db: Connection, scope: Scope, text: str, span: slice) -> Found:
    """By a whole serial number or UUID, so that a card is found after it has been taken out."""

    def hit(row: Row) -> Hit:
        detail = f"the places and faults of this {row.model or 'card'}"
        return Hit(kind="record", name=text, detail=detail, path=f"/gpu-records/{row.id}")

    c = gpu_records.c
    query = select(c.id, c.model).where(or_(c.serial == text, c.uuid == text)).order_by(c.id)
    return Found(0, []) if scope.limited else _found(db, query, span, hit)


def _users(db: Connection, scope: Scope, text: str, span: slice) -> Found:
    def hit(row: Row) -> Hit:
        path = f"/jobs?{urlencode({'user': row.user})}"
        return Hit(kind="user", name=row.user, detail=count(row.job_count, "job"), path=path)

    c = jobs.c
    query = select(c.user, func.count().label("job_count")).group_by(c.user).order_by(c.user)
    return _found(db, query.where(c.user.icontains(text, autoescape=True), scope.holds(jobs)), span, hit)


def _jobs(db: Connection, scope: Scope, text: str, span: slice) -> Found:
    def hit(row: Row) -> Hit:
        owners = (
            f"{kind} {name}" for kind in ("user", "account", "namespace") if (name := getattr(row, kind))
        )
        return Hit(
            kind="job", name=row.name, detail=", ".join(owners), path=f"/jobs/{row.id}", status=row.status
        )

    c = jobs.c
    owned = (func.lower(each) == func.lower(storable(text)) for each in (c.user, c.account, c.namespace))
    fits = or_(c.name.icontains(text, autoescape=True), *owned) & scope.holds(jobs)
    query = select(c.id).where(fits).order_by(c.id.desc())
    # The status is read only for those that are shown.
    whole = select(jobs, JOB_STATUS.label("status")).where(
        c.id.in_(query.slice(span.start, span.stop).correlate(None))
    )
    total = db.scalar(select(func.count()).select_from(jobs).where(fits)) or 0
    return Found(total, list(map(hit, db.execute(whole.order_by(c.id.desc())))) if total else [])


def _uploads(db: Connection, scope: Scope, text: str, span: slice) -> Found:
    def hit(row: Row) -> Hit:
        name = row.name or f"Capture {row.id}"
        return Hit(kind="upload", name=name, detail=row.summary or "", path=f"/captures/{row.id}")

    c = captures.c
    query = select(c.id, c.name, c.summary).where(found_by(scope, text), captures_scope.is_visible(scope))
    return _found(db, query.order_by(c.id.desc()), span, hit)


def _kernels(db: Connection, scope: Scope, text: str, span: slice) -> Found:
    """One hit for each capture. A name from a log has parameters, which the stored ones lack."""
    c, short = captures.c, short_name(text)

    def hit(row: Row) -> Hit:
        names = list(enumerate(row.kernels.split("\n")))
        at, name = next((each for each in names if short.lower() in each[1].lower()), names[0])
        detail = f"{row.verdict} in capture {row.id}" if name == row.kernel else f"in capture {row.id}"
        return Hit(kind="kernel", name=name, detail=detail, path=f"/captures/{row.id}/dispatches/{at}")

    query = select(c.id, c.kernel, c.kernels, c.verdict).where(
        c.kernels.icontains(short, autoescape=True), captures_scope.is_visible(scope)
    )
    return _found(db, query.order_by(c.id.desc()), span, hit)


FINDERS: dict[HitKind, Callable[[Connection, Scope, str, slice], Found]] = {
    "incident": _incidents,
    "record": _records,
    "user": _users,
    "job": _jobs,
    "upload": _uploads,
    "kernel": _kernels,
}

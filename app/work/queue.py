"""Work is a row, written in the transaction that causes it. A crash repeats work, and never loses it."""

import functools
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Insert,
    bindparam,
    case,
    cast,
    delete,
    func,
    select,
    update,
)

from wavewatch.app.core.clock import SKEW_S
from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import upsert_in
from wavewatch.app.work.tables import work

_NEW = {"leased_until": 0, "requests": 0, "failures": 0}


@dataclass(frozen=True)
class Task:
    """A feature lists its own as TASKS, in its tasks.py."""

    name: str
    run: Callable[[Context, str], float | None]  # gets the key; returns when to run again, if at all
    lane: str = "judge"  # each lane has its own threads, so that slow work delays no other kind
    lease_s: float = 10  # renewed while it runs, so this is how long a crash delays it
    standing: bool = False  # always scheduled, with an empty key
    at_start: bool = False  # it also runs as soon as a server starts, whose options may be new


class Lease(NamedTuple):
    id: int
    task: str
    key: str
    holder: int
    requests: int
    failures: int


def is_free(
    now: float | ColumnElement[float], overdue_s: float | ColumnElement[float] = 0
) -> ColumnElement[bool]:
    """Due and not leased for `overdue_s`, or written before the clock was set back."""
    due = (work.c.due_at <= now - overdue_s) & (work.c.leased_until <= now - overdue_s)
    return due | (work.c.written_at > now + SKEW_S)


# Building a statement costs more than running it, so these are built once.
_NOW = bindparam("now", type_=Double[float]())
_FREE_AT = case(
    (is_free(_NOW), _NOW), (work.c.leased_until > work.c.due_at, work.c.leased_until), else_=work.c.due_at
)
_SOONEST = select(work.c.task, func.min(_FREE_AT)).group_by(work.c.task)
_OLDEST = (
    select(work.c.id, work.c.task, work.c.key, work.c.requests, work.c.failures)
    .where(is_free(_NOW, bindparam("overdue_s", type_=Double[float]())))
    .where(work.c.task.in_(bindparam("tasks")), work.c.id.not_in(bindparam("running")))
    .order_by(work.c.due_at)
    .limit(bindparam("most"))
)
_LOCK_OLDEST = _OLDEST.with_for_update(skip_locked=True)
_ROW = work.c.id == bindparam("row")
_HELD = _ROW & (work.c.holder == bindparam("held_by"))
_NOT_ASKED_AGAIN = _HELD & (work.c.requests == bindparam("seen_requests"))
_UPDATE, _UPDATE_HELD = update(work).where(_ROW), update(work).where(_HELD)
_DELETE = delete(work).where(_NOT_ASKED_AGAIN)
_AGAIN_AT = case((_NOT_ASKED_AGAIN, cast(bindparam("again_at"), Double)))
_RELEASE = _UPDATE_HELD.values(due_at=func.coalesce(_AGAIN_AT, work.c.due_at), leased_until=0, holder=None)


@functools.cache
def _insert_or_ask_again(dialect: str) -> Insert:
    new = upsert_in(dialect, work)
    waits = work.c.leased_until <= new.excluded.written_at  # else its time is that of the present run
    is_sooner = work.c.due_at < new.excluded.due_at
    changes = {
        "due_at": case((is_sooner & waits, work.c.due_at), else_=new.excluded.due_at),
        "requests": (work.c.requests + 1) % 1_000_000,
    }
    return new.on_conflict_do_update(index_elements=["task", "key"], set_=changes)


@functools.cache
def _insert_if_new(dialect: str) -> Insert:
    return upsert_in(dialect, work).on_conflict_do_nothing()


def schedule(db: Connection, task: str, key: str, now: float, within_s: float = 0) -> None:
    """It runs once more if it is running now."""
    row = {"task": task, "key": key, "due_at": now + within_s, "written_at": now} | _NEW
    db.execute(_insert_or_ask_again(db.dialect.name), row)


def ensure(db: Connection, task: str, keys: Iterable[str], due_at: float) -> None:
    """For work that reschedules itself: adds it only where it is not there."""
    same = {"task": task, "due_at": due_at, "written_at": due_at} | _NEW
    if rows := [same | {"key": key} for key in sorted(keys)]:
        db.execute(_insert_if_new(db.dialect.name), rows)


def is_held(lease: Lease) -> ColumnElement[bool]:
    return (work.c.id == lease.id) & (work.c.holder == lease.holder)


def waits_s(context: Context) -> dict[str, float]:
    """By task, until its next work can be claimed. It is asked at least once a second, so it is one query."""
    now = context.now()
    with context.database.read() as db:
        return {task: at - now for task, at in db.execute(_SOONEST, {"now": now})}


def claim(
    context: Context, tasks: Collection[Task], most: int, overdue_s: float = 0, running: Collection[int] = ()
) -> list[Lease]:
    """Takes the oldest work that has waited for `overdue_s`, but none of the rows in `running`."""
    lease_s = {task.name: task.lease_s for task in tasks}
    wanted = {
        "now": context.now(),
        "overdue_s": overdue_s,
        "tasks": [*lease_s],
        "running": [*running],
        "most": most,
    }
    with context.database.read() as db:
        if db.execute(_OLDEST, wanted).first() is None:  # a read waits for no writer
            return []
    with context.database.write() as db:
        leases = [
            Lease(holder=secrets.randbits(63), **row._asdict()) for row in db.execute(_LOCK_OLDEST, wanted)
        ]
        now = context.now()
        if ours := [
            {
                "row": each.id,
                "holder": each.holder,
                "leased_until": now + lease_s[each.task],
                "written_at": now,
            }
            for each in leases
        ]:
            db.execute(_UPDATE, ours)  # the rows have been locked since they were read
    return leases


def renew(context: Context, lease: Lease, lease_s: float) -> None:
    with context.database.write() as db:
        db.execute(
            _UPDATE_HELD, {"row": lease.id, "held_by": lease.holder, "leased_until": context.now() + lease_s}
        )


def release(context: Context, lease: Lease, again_at: float | None, failed: bool = False) -> None:
    release_all(context, {lease: again_at}, failed)


def release_all(context: Context, again_at: Mapping[Lease, float | None], failed: bool = False) -> None:
    rows = [
        {"row": lease.id, "held_by": lease.holder, "seen_requests": lease.requests, "again_at": at}
        | {"failures": lease.failures + 1 if failed else 0}
        for lease, at in again_at.items()
    ]
    if rows:
        with context.database.write() as db:
            if done := [each for each in rows if each["again_at"] is None]:
                db.execute(_DELETE, done)
            db.execute(_RELEASE, rows)

"""Work is a row, written in the transaction that causes it. A crash repeats work, and never loses it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, case, delete, select, update

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import upsert
from wavewatch.app.work.tables import work


@dataclass(frozen=True)
class Task:
    """A feature lists its own as TASKS, in its tasks.py."""

    name: str
    run: Callable[[Context, str], float | None]  # gets the key; returns when to run again, if at all
    lane: str = "judge"  # each lane has its own threads, so that slow work delays no other kind
    lease_s: float = 30
    standing: bool = False  # always scheduled, with an empty key


class Lease(NamedTuple):
    id: int
    task: str
    key: str
    until: float
    requests: int
    failures: int


def schedule(db: Connection, task: str, key: str, due_at: float) -> None:
    """It runs at `due_at` or sooner, and once more if it is running now."""
    new = upsert(db, work).values(task=task, key=key, due_at=due_at, leased_until=0, requests=0, failures=0)
    changes = {
        "due_at": case((work.c.due_at < due_at, work.c.due_at), else_=due_at),
        "requests": (work.c.requests + 1) % 1_000_000,
    }
    db.execute(new.on_conflict_do_update(index_elements=["task", "key"], set_=changes))


def ensure(db: Connection, task: str, keys: Iterable[str], due_at: float) -> None:
    """For work that reschedules itself: adds it only where it is not there."""
    same = {"task": task, "due_at": due_at, "leased_until": 0, "requests": 0, "failures": 0}
    if rows := [same | {"key": key} for key in sorted(keys)]:
        db.execute(upsert(db, work).on_conflict_do_nothing(), rows)


def claim(context: Context, tasks: Collection[Task], most: int) -> list[Lease]:
    now, lease_s = context.now(), {task.name: task.lease_s for task in tasks}
    free = (work.c.due_at <= now, work.c.leased_until <= now)
    query = select(work.c.id, work.c.task).where(*free, work.c.task.in_(lease_s))
    with context.database.read() as db:
        due = db.execute(query.order_by(work.c.due_at).limit(most)).all()
    if not due:
        return []
    columns = (work.c.id, work.c.task, work.c.key, work.c.leased_until, work.c.requests, work.c.failures)
    leases = []
    with context.database.write() as db:
        for row in sorted(due):
            take = update(work).where(work.c.id == row.id, *free).values(leased_until=now + lease_s[row.task])
            leases += [Lease(*won) for won in db.execute(take.returning(*columns))]
    return leases


def release(context: Context, lease: Lease, again_at: float | None, failed: bool = False) -> None:
    ours = (work.c.id == lease.id, work.c.leased_until == lease.until)
    not_asked_again = work.c.requests == lease.requests
    with context.database.write() as db:
        if again_at is None:
            db.execute(delete(work).where(*ours, not_asked_again))
        else:
            db.execute(update(work).where(*ours, not_asked_again).values(due_at=again_at))
        db.execute(
            update(work).where(*ours).values(leased_until=0, failures=lease.failures + 1 if failed else 0)
        )

"""A task whose lease has gone to another process can commit nothing more.

Renewal keeps a lease from running out, but not while its process is frozen or cut off from the database.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, event, select

from wavewatch.app.work.queue import Lease, is_held
from wavewatch.app.work.tables import work

_this_thread = threading.local()


class LeaseLost(Exception):
    pass


@contextmanager
def fenced(lease: Lease) -> Iterator[None]:
    """Covers this thread's commits, on an engine that has been given to `guard`."""
    _this_thread.lease = lease
    try:
        yield
    finally:
        _this_thread.lease = None


def guard(engine: Engine) -> None:
    if not event.contains(engine, "commit", _check):
        event.listen(engine, "commit", _check)


def _check(db: Connection) -> None:
    lease: Lease | None = getattr(_this_thread, "lease", None)
    if lease is None:
        return
    # FOR KEY SHARE keeps a claim off the row until the commit, and holds up no `schedule` or `renew`.
    held = select(work.c.id).where(is_held(lease)).with_for_update(read=True, key_share=True)
    if db.execute(held).first() is None:
        db.connection.rollback()
        raise LeaseLost

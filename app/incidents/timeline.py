"""An incident's timeline, and the lock under which incidents change."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import Connection, insert

from wavewatch.app.core.context import Context
from wavewatch.app.core.database import Lock, lock
from wavewatch.app.incidents.tables import incident_log

_ADD = insert(incident_log)


@contextmanager
def writing(context: Context) -> Iterator[Connection]:
    """Nobody else changes an incident meanwhile, so entries appear in the order of their ids."""
    with context.database.write() as db:
        lock(db, Lock.INCIDENTS)
        yield db


def log(db: Connection, incident_id: int, now: float, kind: str, text: str) -> None:
    """Only within `writing`: the stream relies on that order."""
    db.execute(_ADD, {"incident_id": incident_id, "at": now, "kind": kind, "text": text})


def log_all(db: Connection, now: float, kind: str, texts: Mapping[int, str]) -> None:
    """Like `log`, by the incidents' ids."""
    if rows := [{"incident_id": key, "at": now, "kind": kind, "text": text} for key, text in texts.items()]:
        db.execute(_ADD, rows)

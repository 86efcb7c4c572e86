"""Opens connections to either database."""

import select
import time
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Dialect, Engine, create_engine, event
from sqlalchemy.exc import InvalidatePoolError, SQLAlchemyError

from wavewatch.private_files import create_private, make_private

OLDEST_SQLITE = (3, 34)  # that of RHEL 9
_USUAL_WAIT = "busy_timeout=30000"
_SQLITE_SETTINGS = (
    *(_USUAL_WAIT, "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"),
    "secure_delete=FAST",  # some builds write zeros over every page that expires
    f"journal_size_limit={64 * 2**20}",
)
_KEPT_OPEN = 12  # a busy server would otherwise start a PostgreSQL process several times a second
_PING_AFTER_S = 10  # a firewall can drop an idle connection silently


class OldSqlite(SQLAlchemyError):
    pass


def sqlite_engine(url: URL) -> Engine:
    import sqlite3  # a Python that was built without it can still use PostgreSQL

    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise OldSqlite(
            f"this Python has SQLite {sqlite3.sqlite_version}, and wavewatch needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or newer. Install wavewatch with a Python that brings "
            "its own SQLite, such as conda-forge's or uv's, or run it on PostgreSQL with --database-url"
        )
    if url.database:
        _keep_private(Path(url.database).resolve())
    engine = create_engine(url, hide_parameters=True, max_overflow=45)
    # SQLAlchemy then writes the same SQL for a new SQLite as for the oldest.
    engine.dialect.insert_returning = False
    event.listen(engine, "connect", _set_up_sqlite)
    return engine


def begin_sqlite_write(db: Connection, wait_s: float | None) -> None:
    """Takes the lock first, since a read that turns into a write could not wait its turn."""
    if wait_s is None:
        db.exec_driver_sql("BEGIN IMMEDIATE")
        return
    db.exec_driver_sql(f"PRAGMA busy_timeout={round(wait_s * 1000)}")
    try:
        db.exec_driver_sql("BEGIN IMMEDIATE")
    finally:
        db.exec_driver_sql(f"PRAGMA {_USUAL_WAIT}")


def postgresql_engine(url: URL, most_connections: int) -> Engine:
    kept = min(most_connections, _KEPT_OPEN)
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_size=kept,
        max_overflow=most_connections - kept,
        pool_use_lifo=True,  # the connection that was used last has the statements prepared
    )
    event.listen(engine, "checkout", partial(_check_connection, engine.dialect))
    event.listen(engine, "connect", _set_up_postgresql)
    event.listen(engine, "before_cursor_execute", _choose_format)
    return engine


def _check_connection(dialect: Dialect, connection: Any, record: Any, _proxy: Any) -> None:
    """A ping costs as much as a query. A connection that the server has closed is readable."""
    now, waiting = time.monotonic(), select.poll()
    idle_s, record.info["used_at"] = now - record.info.get("used_at", now), now
    try:
        waiting.register(connection.fileno(), select.POLLIN)
        if idle_s > _PING_AFTER_S or waiting.poll(0):
            dialect.do_ping(connection)
    except dialect.loaded_dbapi.Error as error:
        raise InvalidatePoolError from error


def _keep_private(database: Path) -> None:
    """SQLite gives a new log the database's mode. One that a crash has left keeps its own."""
    create_private(database)
    for ending in ("", "-wal", "-shm", "-journal"):
        make_private(Path(f"{database}{ending}"))


def _set_up_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None
    for setting in _SQLITE_SETTINGS:
        connection.execute(f"PRAGMA {setting}")


def _set_up_postgresql(connection: Any, _record: Any) -> None:
    """Behind a pooler, the next transaction may get a server process that lacks what this one has.

    A pooler greets its client with a made-up process id, since it must route requests to cancel by itself.
    """
    (pid,) = connection.execute("SELECT pg_backend_pid()").fetchone()
    if pid == connection.info.backend_pid:
        connection.execute("SET jit = off")  # to compile a page's query takes far longer than to run it
    else:
        connection.prepare_threshold = None
    connection.commit()


def _choose_format(_db: Connection, cursor: Any, _sql: str, _values: Any, context: Any, _many: bool) -> None:
    """A query with the option `blobs` gets its result in binary, and not as hexadecimal text."""
    if context and context.execution_options.get("blobs"):
        cursor.format = 1

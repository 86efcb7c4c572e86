"""The database: SQLite in the data folder, or PostgreSQL by its URL."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from importlib.resources import files

from sqlalchemy import Connection, Table, event, make_url, text
from sqlalchemy.exc import TimeoutError

from wavewatch.app.core.engines import begin_sqlite_write, postgresql_engine, sqlite_engine
from wavewatch.app.core.settings import Settings

_ROWS_IN_A_STATEMENT = (256, 64, 16, 4, 1)  # few sizes, so that SQLite keeps few statements


class Lock(IntEnum):
    MIGRATION = 0x77617665
    MEMBERSHIP = 0x77617666
    SAMPLES = 0x77617667
    INCIDENTS = 0x77617668


class Database:
    def __init__(self, settings: Settings) -> None:
        if settings.database_url:
            url = make_url(settings.database_url)
        else:
            settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            url = make_url("sqlite://").set(database=str(settings.data / "wavewatch.db"))
        self.shared = url.get_backend_name() != "sqlite"  # other processes write to it too
        if self.shared:
            self.engine = postgresql_engine(url, settings.database_connections - 1)
            self._reserved = postgresql_engine(url, 1)
            event.listen(self.engine, "engine_disposed", lambda _: self._reserved.dispose())
        else:
            self.engine = self._reserved = sqlite_engine(url)
        self._one_writer = threading.Lock()  # SQLite has only one

    def read(self, reserved: bool = False) -> Connection:
        """Each statement sees the latest commits.

        Threads that each hold a connection and wait for a second can empty the pool for good. The pulse
        cache is read by such threads, so it has a `reserved` connection. Nest nothing else.
        """
        db = (self._reserved if reserved else self.engine).connect()
        # A transaction costs two round trips, and its rollback makes psycopg forget what it has prepared.
        return db.execution_options(isolation_level="AUTOCOMMIT") if self.shared else db

    @contextmanager
    def write(self, wait_s: float | None = None) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. Never nest two.

        With `wait_s`, it fails if other writers hold it up for longer.
        """
        with self._turn(wait_s), self.engine.begin() as db:
            if not self.shared:
                begin_sqlite_write(db, wait_s)
            elif wait_s is not None:
                db.execute(text(f"SET LOCAL lock_timeout = {round(wait_s * 1000)}"))
            yield db

    @contextmanager
    def _turn(self, wait_s: float | None) -> Iterator[None]:
        if self.shared:
            yield
            return
        if not self._one_writer.acquire(timeout=-1 if wait_s is None else wait_s):
            raise TimeoutError(f"another write has held the database for over {wait_s} s")
        try:
            yield
        finally:
            self._one_writer.release()

    def upgrade(self) -> None:
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(files("wavewatch") / "migrations").replace("%", "%%"))
        with self.write() as db:
            lock(db, Lock.MIGRATION)
            config.attributes["connection"] = db
            command.upgrade(config, "head")


def lock(db: Connection, name: Lock, shared: bool = False, wait_s: float | None = None) -> None:
    """Held until the transaction ends. On SQLite a writer is alone anyway."""
    if db.dialect.name == "postgresql":
        if wait_s is not None:
            db.execute(text(f"SET LOCAL lock_timeout = {round(wait_s * 1000)}"))
        db.exec_driver_sql(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}({name.value})")


def insert_new(
    db: Connection, table: Table, columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    """Adds the rows that no unique index refuses."""
    sql = f"INSERT INTO {table.name} ({', '.join(columns)}) {{rows}} ON CONFLICT DO NOTHING"
    execute_rows(db, sql, table, columns, rows)


def execute_rows(
    db: Connection, sql: str, table: Table, columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    """Runs `sql` with a query in place of its `{rows}`, at a fraction of the cost of a statement for each.

    The values go to the driver as they are, without their columns' conversions.
    """
    if rows and db.dialect.name == "postgresql":
        arrays = ", ".join(f"%b::{table.c[name].type.compile(db.dialect)}[]" for name in columns)
        values = tuple(map(list, zip(*rows, strict=True)))
        db.exec_driver_sql(sql.format(rows=f"SELECT * FROM unnest({arrays})"), values)
        return
    row, start = f"({','.join('?' * len(columns))})", 0
    for size in _ROWS_IN_A_STATEMENT:
        while start + size <= len(rows):
            flat = tuple([value for each in rows[start : start + size] for value in each])
            db.exec_driver_sql(sql.format(rows=f"VALUES {','.join([row] * size)}"), flat)
            start += size

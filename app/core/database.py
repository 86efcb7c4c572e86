"""The database: SQLite in the data folder, or PostgreSQL by its URL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.resources import files
from typing import Any

from sqlalchemy import Connection, create_engine, event, make_url, text

from wavewatch.app.core.settings import Settings

_MIGRATION_LOCK = 0x77617665


class Database:
    def __init__(self, settings: Settings) -> None:
        if settings.database_url:
            url = make_url(settings.database_url.get_secret_value())
        else:
            settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            url = make_url("sqlite://").set(database=str(settings.data / "wavewatch.db"))
        self.shared = url.get_backend_name() != "sqlite"  # other processes write to it too
        if self.shared:
            url = url.set(drivername="postgresql+psycopg")
        self.engine = create_engine(url, hide_parameters=True, max_overflow=45, pool_pre_ping=self.shared)
        self._one_writer = nullcontext() if self.shared else threading.Lock()
        if not self.shared:
            event.listen(self.engine, "connect", _set_up_sqlite)

    def read(self) -> Connection:
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. Never nest two."""
        with self._one_writer, self.engine.begin() as db:
            if not self.shared:
                db.exec_driver_sql(
                    "BEGIN IMMEDIATE"
                )  # a read that turns into a write could not wait its turn
            yield db

    def upgrade(self) -> None:
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(files("wavewatch") / "migrations").replace("%", "%%"))
        with self.write() as db:
            if self.shared:
                db.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
            config.attributes["connection"] = db
            command.upgrade(config, "head")


def _set_up_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None
    for setting in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {setting}")

"""In a data folder that others can read, they can read nothing that wavewatch stores."""

import os
import sqlite3
from contextlib import closing

import pytest

from tests.cli.test_demo_and_up import running
from tests.serving import eventually
from wavewatch.agents.host.best_rates import BestRates
from wavewatch.agents.host.contract import Settings as HostSettings
from wavewatch.agents.linux.log_position import LogPosition
from wavewatch.app.core.context import Context
from wavewatch.app.core.settings import Settings
from wavewatch.app.upkeep.backup import back_up
from wavewatch.cli.demo import _own_folder

DATABASE = {"wavewatch.db": 0o600, "wavewatch.db-wal": 0o600, "wavewatch.db-shm": 0o600}


@pytest.fixture
def data(tmp_path):
    before = os.umask(0o022)
    (tmp_path / "data").mkdir(0o755)
    yield tmp_path / "data"
    os.umask(before)


def modes(folder):
    return {str(each.relative_to(folder)): each.stat().st_mode & 0o777 for each in folder.rglob("*")}


def test_a_new_database_its_log_and_its_backup(data):
    context = Context(settings := Settings(data=data))
    back_up(settings, data / "backup.db", lambda *_: None)
    assert (modes(data), data.stat().st_mode & 0o777) == (DATABASE | {"backup.db": 0o600}, 0o755)
    context.database.engine.dispose()


def test_a_data_folder_that_the_demo_makes_is_private(data):
    with _own_folder(data / "new/demo"):
        pass
    assert modes(data) == {"new": 0o700}


def test_a_database_and_a_log_that_an_earlier_release_left(data):
    with closing(sqlite3.connect(data / "wavewatch.db")) as earlier:
        earlier.executescript("PRAGMA journal_mode=WAL; CREATE TABLE earlier (n)")
        assert modes(data) == dict.fromkeys(DATABASE, 0o644)
        Context(Settings(data=data)).database.engine.dispose()
        assert modes(data) == DATABASE


def test_an_agents_new_and_earlier_files(data, plain):
    (data / "agent/spool").mkdir(parents=True)
    (data / "agent/spool/1.events").write_text("{}")
    (data / "elsewhere").touch()
    (data / "agent/link").symlink_to(data / "elsewhere")
    with running("agent", "--server", plain.url, "--token=wrong", "--data", data):
        eventually(lambda: list(data.glob("agent/spool/*.pulse")))
    LogPosition(data / "agent/position", "boot").save()
    BestRates(HostSettings(data, data / "agent")).save({"port": 1})
    found = modes(data)
    assert {"agent/spool/1.events", "agent/position", "agent/ports.json"} < found.keys()
    others = {name: mode for name, mode in found.items() if mode != 0o600}
    assert others == {"agent": 0o700, "agent/spool": 0o700, "agent/link": 0o644, "elsewhere": 0o644}

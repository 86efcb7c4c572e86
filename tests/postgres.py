"""A private PostgreSQL on a Unix socket."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.needs import missing


def programs():
    """The folder of PostgreSQL's programs, which Debian keeps off PATH."""
    folders = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    if initdb is None:
        missing("needs PostgreSQL's initdb")
    return Path(initdb).resolve().parent


def as_its_user(folder):
    """PostgreSQL refuses to run as root. This gives the folder to the user that it can run as."""
    if os.geteuid() != 0:
        return None
    shutil.chown(folder, "nobody")
    return "nobody"


class Postgres:
    def __enter__(self):
        self._programs = programs()
        self.folder = Path(tempfile.mkdtemp(prefix="wavewatch-pg-"))
        self._user = as_its_user(self.folder)
        self._run("initdb", "-N", "-A", "trust", "-U", "wavewatch", "-E", "UTF8", "--locale=C", "-D", "data")
        self.start()
        return self

    def start(self):
        options = f"-k {self.folder} -h '' -c fsync=off"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def create_database(self, name):
        self._run("createdb", "-h", self.folder, "-U", "wavewatch", name)
        return f"postgresql://wavewatch@/{name}?host={self.folder}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        result = subprocess.run(command, cwd=self.folder, user=self._user, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

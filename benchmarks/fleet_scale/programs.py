"""The programs that are measured, each in its own process, on the loopback interface."""

import contextlib
import http.client
import json
import os
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil


class Program:
    def __init__(self, pid: int, port: int, ready_path: str | None = None) -> None:
        self.pid, self.port, self.token, self._process = pid, port, "", psutil.Process(pid)
        self._http = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        for _ in range(1200 if ready_path else 0):
            with contextlib.suppress(OSError, RuntimeError):
                self.get(ready_path)
                return
            if self._process.status() == psutil.STATUS_ZOMBIE:
                raise RuntimeError(f"the program for port {port} has ended")
            time.sleep(0.1)

    def cpu_s(self) -> float:
        """Of the process and its children, the ended ones too."""
        return sum(self._each(lambda process: sum(process.cpu_times()[:4])))

    def memory_bytes(self) -> int:
        """Resident. What PostgreSQL's processes share counts once."""
        if self._process.children():
            return sum(self._each(lambda process: process.memory_full_info().pss))
        return self._process.memory_info().rss

    def _each(self, measure: Any) -> Iterator[Any]:
        for process in (self._process, *self._process.children()):
            with contextlib.suppress(psutil.NoSuchProcess):
                yield measure(process)

    def get(self, path: str) -> bytes:
        self._http.close()
        return self.request(path)

    def request(self, path: str, sent: bytes | None = None) -> bytes:
        """On the connection that is open."""
        self._http.request("POST" if sent else "GET", path, sent, {"Authorization": f"Bearer {self.token}"})
        response = self._http.getresponse()
        body = response.read()
        if response.status not in (200, 204):
            raise RuntimeError(f"{path} answers {response.status}: {body[:300]!r}")
        return body

    def timed(self, path: str, times: int) -> tuple[float, Any]:
        """The median seconds to the last byte, after a first request, and the answer."""
        return timed_in_turn([(self, path)], times)[0]


def timed_in_turn(asked: list[tuple[Program, str]], times: int) -> list[tuple[float, Any]]:
    """As `Program.timed`, for each program and path. They take turns, since a shared core's speed drifts."""
    answers, spans = [json.loads(program.get(path)) for program, path in asked], [[] for _ in asked]
    for _ in range(times):
        for (program, path), own in zip(asked, spans, strict=True):
            began = time.perf_counter()
            program.request(path)
            own.append(time.perf_counter() - began)
            time.sleep(random.uniform(0.1, 0.4))  # at no fixed phase of the server's own rhythm
    return list(zip(map(statistics.median, spans), answers, strict=True))


def find(name: str) -> str:
    folders = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    return shutil.which(name, path=os.pathsep.join(folders)) or sys.exit(f"this needs {name}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(command: list[Any], folder: Path, stop: int = 15, **options: Any) -> Iterator[int]:
    with (folder / "log").open("ab") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=folder, **options)
    try:
        yield process.pid
    except Exception:
        print((folder / "log").read_text()[-2000:], file=sys.stderr)
        raise
    finally:
        process.send_signal(stop)
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()


def _without_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("WAVEWATCH_")}


@contextmanager
def wavewatch(folder: Path, database_url: str | None, *options: str) -> Iterator[Program]:
    port = _free_port()
    command = [sys.executable, "-m", "wavewatch", "server", "--data", folder, "--port", port, *options]
    with _running(
        command + (["--database-url", database_url] if database_url else []), folder, env=_without_settings()
    ) as pid:
        yield Program(pid, port, "/healthz")


@contextmanager
def worker(folder: Path, database_url: str, *options: str) -> Iterator[Program]:
    """It shares the server's folder, and with that its secret key."""
    command = [sys.executable, "-m", "wavewatch", "worker", "--data", folder, "--database-url", database_url]
    with _running([*command, *options], folder, env=_without_settings()) as pid:
        _wait_for("Waiting for work", folder)
        yield Program(pid, 0)


@contextmanager
def redis(folder: Path) -> Iterator[Program]:
    folder.mkdir()
    port = _free_port()
    with _running([find("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""], folder) as pid:
        _wait_for("Ready to accept connections", folder)
        yield Program(pid, port)


def _wait_for(text: str, folder: Path) -> None:
    if not any(text in (folder / "log").read_text() or time.sleep(0.1) for _ in range(1200)):
        raise RuntimeError(f"the log never says {text!r}")


@contextmanager
def postgres(folder: Path) -> Iterator[tuple[Program, str]]:
    """With its default settings, fsync among them."""
    folder.mkdir(mode=0o700)
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)
    create = [find("initdb"), "-A", "trust", "-U", "wavewatch", "-E", "UTF8", "--locale=C", "-D", "data"]
    subprocess.run(create, cwd=folder, user=user, check=True, capture_output=True)
    with _running([find("postgres"), "-D", "data", "-k", folder, "-h", ""], folder, stop=3, user=user) as pid:
        ready = [find("pg_isready"), "-q", "-h", folder, "-U", "wavewatch", "-d", "postgres"]
        if not any(subprocess.run(ready).returncode == 0 or time.sleep(0.1) for _ in range(300)):
            raise RuntimeError("PostgreSQL does not start")
        yield Program(pid, 0), f"postgresql://wavewatch@/postgres?host={folder}"


@contextmanager
def prometheus(folder: Path, exporter_port: int = 0, nodes: int = 0) -> Iterator[Program]:
    port = _free_port()
    options = [
        f"--config.file={_scrape_config(folder, exporter_port, nodes)}",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with _running([find("prometheus"), *options], folder, stop=9) as pid:
        yield Program(pid, port, "/-/ready")


@contextmanager
def victoria_metrics(folder: Path, exporter_port: int = 0, nodes: int = 0, *more: str) -> Iterator[Program]:
    port = _free_port()
    options = [
        f"-promscrape.config={_scrape_config(folder, exporter_port, nodes)}",
        "-storageDataPath=data",
        f"-httpListenAddr=127.0.0.1:{port}",
    ]
    with _running([find("victoria-metrics"), *options, *more], folder) as pid:
        yield Program(pid, port, "/health")


def counted(program: Program, series: str) -> float:
    """The sum of a peer's own metrics that match the pattern."""
    lines = re.findall(rf"^{series}\S* (\S+)$", program.get("/metrics").decode(), re.MULTILINE)
    if not lines:
        raise RuntimeError(f"there is no metric {series}")
    return sum(map(float, lines))


def _scrape_config(folder: Path, exporter_port: int, nodes: int) -> str:
    folder.mkdir(exist_ok=True)
    targets = [
        {
            "targets": [f"127.0.0.1:{exporter_port}"],
            "labels": {"__metrics_path__": f"/{n}", "instance": f"n{n}"},
        }
        for n in range(nodes)
    ]
    job = {"job_name": "gpus", "scrape_interval": "10s", "static_configs": targets}
    (folder / "scrape.yml").write_text(json.dumps({"scrape_configs": [job] if nodes else []}))
    return "scrape.yml"

"""Open dashboards and a Prometheus, as a running server sees them. Each is a thread that mostly sleeps."""

import http.client
import json
import random
import re
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.fleet_scale.programs import Program

SCRAPE_EVERY_S = 60  # as docs/prometheus.md advises for 100,000 GPUs
STREAM = "/api/v1/incidents/stream"
# The tabs, in the order in which they are opened. The incident is the largest one that is open.
TABS = (
    *("/", "/incidents/{incident}", "/incidents", "/?show=health", "/", "/nodes/{node}", "/jobs/{job}"),
    *(
        "/?show=power_watts",
        "/gpus/{gpu}",
        "/jobs",
        "/",
        "/incidents/{incident}",
        "/nodes",
        "/",
        "/incidents",
    ),
    *("/?group=job", "/jobs/{other_job}", "/events", "/", "/coverage"),
)
_REFRESH = re.compile(rb'data-refresh-s="([0-9]+)"')
_ASSETS = re.compile(rb'(?:src|href)="(/static/[^"]+)"')
_CHARTS = re.compile(rb'data-source="([^"]+)"')
_LOOK_AROUND_S = 10


class Answer(NamedTuple):
    at: float
    took_s: float  # to the last byte
    status: int  # 0: there was none
    size: int


@dataclass
class Watched:
    answers: dict[str, list[Answer]] = field(
        default_factory=dict
    )  # by the paths in TABS, "static" and "charts"
    scrapes: list[Answer] = field(default_factory=list)
    streams: list[Answer] = field(default_factory=list)

    def failures(self) -> int:
        every = (*self.answers.values(), self.scrapes, self.streams)
        return sum(each.status not in (200, 204) for answers in every for each in answers)

    def lines(self) -> Iterator[str]:
        for path, answers in sorted((self.answers | {"/metrics": self.scrapes}).items()):
            if took := [1000 * each.took_s for each in answers]:
                statuses = sorted({each.status for each in answers})
                figures = f"median {statistics.median(took):5.0f} ms, slowest {max(took):5.0f} ms"
                yield f"{path:24} {len(took):5} answers, {figures}, status {statuses}"


class _Client:
    def __init__(self, server: Program) -> None:
        self._http = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
        self._headers = {"Authorization": f"Bearer {server.token}", "Accept-Encoding": "gzip"}

    def get(self, path: str, answers: list[Answer], headers: dict[str, str] | None = None) -> bytes:
        at, began = time.time(), time.perf_counter()
        try:
            self._http.request("GET", path, headers=self._headers | (headers or {}))
            response = self._http.getresponse()
            body, status = response.read(), response.status
        except (OSError, http.client.HTTPException):
            self._http.close()
            body, status = b"", 0
        answers.append(Answer(at, time.perf_counter() - began, status, len(body)))
        return body if status == 200 else b""

    def items(self, path: str) -> list[dict]:
        return json.loads(self.get(f"/api/v1/{path}", []) or b'{"items": []}')["items"]


class _Viewers:
    def __init__(self, server: Program) -> None:
        self.server, self.watched, self.stop = server, Watched(), threading.Event()
        client = _Client(server)
        (gpu,), (job,) = client.items("gpus?limit=1"), client.items("jobs?limit=1&running=true")
        self._names = {"node": gpu["node"], "gpu": gpu["id"], "job": job["id"], "other_job": job["id"]}

    def follow_incidents(self) -> None:
        """Stands in for the alerts, whose links people follow."""
        client, largest = _Client(self.server), 0
        while True:
            for each in client.items("incidents?state=open&kind=job"):
                if each["gpu_count"] > largest:
                    largest = each["gpu_count"]
                    self._names = self._names | {"incident": each["id"], "job": each["job_id"]}
            if self.stop.wait(_LOOK_AROUND_S):
                return

    def tab(self, form: str) -> None:
        """As live.js does: it asks for the page again, as often as the page says."""
        client, shown, cached = _Client(self.server), None, set[bytes]()
        own, static, charts = (self.watched.answers.setdefault(key, []) for key in (form, "static", "charts"))
        due_at, every_s = time.monotonic() + random.uniform(0, 5), 5
        while not self.stop.wait(due_at - time.monotonic()):
            waits = "{incident}" in form and "incident" not in self._names
            path, asked_at = "/incidents" if waits else form.format(**self._names), time.monotonic()
            if path == shown and not every_s:  # a page that does not update itself
                due_at = asked_at + 5
                continue
            page = client.get(path, own, {"HX-Request": "true"} if path == shown else None)
            for asset in set(_ASSETS.findall(page)) - cached if path != shown else ():
                client.get(asset.decode(), static)
                cached.add(asset)
            if source := _CHARTS.search(page):
                client.get(source[1].decode().replace("&amp;", "&"), charts)
            if refresh := _REFRESH.search(page):
                shown, every_s = path, int(refresh[1])
            due_at = asked_at + every_s + random.uniform(0, 0.25)

    def stream(self) -> None:
        client, last = _Client(self.server), {}
        while not self.stop.is_set():
            ids = re.findall(
                rb"^id: ?([0-9]+)", client.get(f"{STREAM}?wait_s=30", self.watched.streams, last), re.M
            )
            last = {"Last-Event-ID": ids[-1].decode()} if ids else last
            self.stop.wait(1)

    def scrape(self, every_s: float) -> None:
        client, due_at = _Client(self.server), time.monotonic() + min(every_s, 15)
        while not self.stop.wait(due_at - time.monotonic()):
            client.get("/metrics", self.watched.scrapes)  # it stays compressed
            due_at += every_s


@contextmanager
def watching(
    server: Program, dashboards: int = 20, scrape_every_s: float | None = SCRAPE_EVERY_S
) -> Iterator[Watched]:
    """The fleet must have a GPU and a running job. One more client follows the incident stream."""
    viewers = _Viewers(server)
    parts = [(viewers.tab, TABS[number % len(TABS)]) for number in range(dashboards)]
    parts += [(viewers.follow_incidents,)] if dashboards else []
    parts += [(viewers.scrape, scrape_every_s)] if scrape_every_s else []
    threads = [threading.Thread(target=part, args=more, daemon=True) for part, *more in parts]
    # It is not waited for, since an answer lasts for half a minute.
    streams = [threading.Thread(target=viewers.stream, daemon=True)] if dashboards else []
    for thread in threads + streams:
        thread.start()
    try:
        yield viewers.watched
    finally:
        viewers.stop.set()
        for thread in threads:
            thread.join()
        viewers.watched.streams = viewers.watched.streams.copy()  # the open one ends when the server does

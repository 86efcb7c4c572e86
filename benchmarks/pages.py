"""Times every page of a server with 100,000 SIMULATED GPUs, 16,384 hung ranks and 100 sick GPUs.

    python -m benchmarks.pages [--database PostgreSQL] [--no-pulses] [DUMP DUMP]

Two real dumps of one process add their pages. Each page is asked for once as soon as the nodes are back,
and then in rounds. Its slowest answer must take under 200 ms, and have under 300 kB. Then 20 dashboards
stay open, and must take under 0.1 of a core. Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import http.client
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import func, select

from benchmarks.fleet_scale import crowd, load, troubled, viewers
from benchmarks.fleet_scale.installation import DATABASES, site
from benchmarks.fleet_scale.programs import Program
from wavewatch.app.access.service import create_token, identify
from wavewatch.app.core.context import Context
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.ingest.uploads.schemas import Labels
from wavewatch.app.ingest.uploads.service import take_findings
from wavewatch.app.jobs.tables import jobs
from wavewatch.app.nodes.record_tables import gpu_records
from wavewatch.formats.packing import pack
from wavewatch.loading.files import load as load_files
from wavewatch.model.messages import CaptureMessage

MOST_MS, MOST_KB, MOST_CORES = 200, 300, 0.1
_ROUNDS, _WATCHED_S = 5, 60
_PAGES = """
/ /incidents/{hang} /jobs/{job} /incidents /incidents/{fault} /jobs /jobs/{other_job} /jobs/{job}?cursor=8192
/?show=health /?show=power_watts /?group=job /?group=label:rack&show=power_watts /?group=fact:nvidia+driver
/?user={user} /?usage=hung /?suspect=true /?job_id={job} /search?q=0000: /jobs?status=hung /lost-hours/day
/?health=critical /?state=stalled /?differs=true /?first=gpu-00000&last=gpu-00127
/nodes /nodes?health=critical /nodes/{node} /gpus/{gpu} /coverage /search?q=gpu-0010 /search?q=nothing
/changes /changes/drift /repeat-offenders /gpu-records/{record} /lost-hours /lost-hours?by=job
/lost-hours?by=user /lost-hours?by=node /actions /actions/settings /events /captures /upload /rules
/silences /channels /audit /tokens /users /add-node /api /sign-in
"""
_OF_AN_OWNER = """
/jobs /jobs/{job} /incidents /incidents/{hang} /?show=health /?group=job /nodes /nodes/{node} /events
/lost-hours /search?q=gpu-0010
"""


class Page(NamedTuple):
    name: str
    path: str
    token: str


class Tour:
    """What to ask for. It is read from the database, so that no request warms the server up."""

    def __init__(self, context: Context, dumps: list[Path]) -> None:
        c = incidents.c
        with context.database.write() as db:
            hang = db.execute(select(incidents).where(c.kind == "job").order_by(c.gpu_count.desc())).first()
            fault = db.execute(select(c.id, c.node, c.gpu).where(c.kind == "gpu")).first()
            names = {"hang": hang.id, "job": hang.job_id, "user": hang.user, "fault": fault.id}
            names |= {
                "node": fault.node,
                "gpu": fault.gpu,
                "record": db.scalar(func.max(gpu_records.c.id).select()),
            }
            names["other_job"] = db.scalar(select(func.max(jobs.c.id)).where(jobs.c.id != hang.job_id))
            self._admin = create_token(db, context.now(), "admin", "admin")
            owner = create_token(db, context.now(), "viewer", "owner", owners=f"user:{hang.user}")
        self._pages = [Page(each, each.format(**names), self._admin) for each in _PAGES.split()]
        self._pages += [Page(f"owner: {each}", each.format(**names), owner) for each in _OF_AN_OWNER.split()]
        self._captures = {"simulated chip": hang.capture_id} if hang.capture_id else {}
        if dumps:
            message = CaptureMessage(id="dumps", at=context.now(), boot="", findings=pack(load_files(dumps)))
            self._captures["dumps"] = asyncio.run(
                take_findings(context, identify(context, self._admin, ("api",)), message, Labels())
            ).capture_id

    def pages(self, server: Program) -> Iterator[Page]:
        yield from self._pages
        for name, capture_id in self._captures.items():
            home = f"/captures/{capture_id}/dispatches/0"
            yield Page(f"{name}: capture", f"/captures/{capture_id}", self._admin)
            time.sleep(1)  # a person reads it, and the server unpacks the waves meanwhile
            yield Page(f"{name}: dispatch", home, self._admin)
            yield Page(f"{name}: waves", f"{home}/waves", self._admin)
            wave = json.loads(server.get(f"/api/v1{home}/waves"))["items"][0]
            workgroup = f"{home}/workgroups/{wave['workgroup_id']}"
            yield Page(f"{name}: workgroup", workgroup, self._admin)
            yield Page(f"{name}: wave", f"{workgroup}/waves/{wave['id']}", self._admin)


class Answer(NamedTuple):
    ms: float
    kb: float
    partial: bool  # it says that the server is still reading


def ask(server: Program, page: Page) -> Answer:
    connection, began = http.client.HTTPConnection("127.0.0.1", server.port), time.perf_counter()
    connection.request("GET", page.path, headers={"Authorization": f"Bearer {page.token}"})
    response = connection.getresponse()
    body, took_s = response.read(), time.perf_counter() - began
    connection.close()
    if response.status != 200:
        raise RuntimeError(f"{page.path} answers {response.status}: {body[:300]!r}")
    return Answer(1000 * took_s, len(body) / 1000, bool(re.search(rb'data-refresh-s="1"', body)))


def time_pages(server: Program, tour: Tour, began: float) -> bool:
    answers = {}
    print(f"The first page is asked for {time.monotonic() - began:.1f} s after /healthz has answered.")
    for page in tour.pages(server):
        answers[page] = [ask(server, page)]
    for page, own in answers.items():
        while own[-1].partial:
            time.sleep(1)
            own.append(ask(server, page))
    print(f"Every page was whole {time.monotonic() - began:.0f} s after the start.")
    for _ in range(_ROUNDS):
        time.sleep(load.INTERVAL_S)  # so that few answers are shared with the round before
        for page, own in answers.items():
            own.append(ask(server, page))
    print(f"{'page, in ms':40}", *(f"{title:>8}" for title in ("first", "median", "slowest", "kB")))
    misses = 0
    for page, own in answers.items():
        took, size = [each.ms for each in own], max(each.kb for each in own)
        misses += (missed := max(took) > MOST_MS or size > MOST_KB)
        figures = (f"{each:8.0f}" for each in (took[0], statistics.median(took[-_ROUNDS:]), max(took), size))
        print(f"{page.name:40}", *figures, "MISS" * missed)
    print(f"{misses} of {len(answers)} pages miss.", flush=True)
    return not misses


def time_dashboards(server: Program, cpu_s: Callable[[], float]) -> bool:
    def cores() -> float:
        before = cpu_s()
        time.sleep(_WATCHED_S)
        return (cpu_s() - before) / _WATCHED_S

    alone = cores()
    with viewers.watching(server, scrape_every_s=None) as watched:
        time.sleep(load.INTERVAL_S)
        added = cores() - alone
    print(*watched.lines(), f"20 dashboards add {added:.3f} of a core to {alone:.3f}.", sep="\n")
    return added <= MOST_CORES and not watched.failures()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpus", type=int, default=100_000)
    parser.add_argument("--ranks", type=int, default=16_384)
    parser.add_argument("--sick", type=int, default=100)
    parser.add_argument("--database", choices=DATABASES, default=DATABASES[0])
    parser.add_argument("--no-pulses", action="store_true", help="none arrive while the pages are timed")
    parser.add_argument("dumps", nargs="*", type=Path)
    arguments = parser.parse_args()
    if not (8 <= arguments.ranks <= arguments.gpus - 64 and arguments.sick > 0):
        parser.error("it needs 8 hung ranks, a sick GPU, and 64 GPUs beside the hung job")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder).chmod(0o755)  # for PostgreSQL's user
        ours = stack.enter_context(site(Path(folder, "site"), arguments.database))
        pulses = troubled.fill(ours, arguments.gpus, arguments.ranks, arguments.sick)
        tour = Tour(ours.context, arguments.dumps)
        server, began = ours.serve(), time.monotonic()
        if not arguments.no_pulses:
            stack.enter_context(crowd.agents(pulses, server.port, ours.tokens))
        return int(not (time_pages(server, tour, began) & time_dashboards(server, ours.cpu_s)))


if __name__ == "__main__":
    sys.exit(main())

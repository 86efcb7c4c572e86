"""The large fleet for ten minutes, with a hang, sick GPUs, dashboards, scrapes, compaction and expiry."""

import json
import random
import shutil
import statistics
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.fleet_scale import crowd, expiry, hang, viewers
from benchmarks.fleet_scale.cost import reports_between, scraping
from benchmarks.fleet_scale.installation import Site, site
from benchmarks.fleet_scale.load import GPUS_PER_NODE, INTERVAL_S, Reel, node_name
from benchmarks.fleet_scale.table import Table, say
from benchmarks.fleet_scale.workers import workers
from tests.receiver import Receiver

_LOADS_IN_S, _WARM_UP_S = 15, 30
_SICK_AFTER_S, _HANGS_AFTER_S = 20, 60
_SICK_GPUS = 100
_FLAT = 1.1
_Row = Callable[[str, str, str, bool], None]


class _Window(NamedTuple):
    began: float
    ended: float
    cpu_s: float
    memory_bytes: list[int]


def measure(folder: Path, reel: Reel, options: Namespace, table: Table) -> None:
    say(f"the agents of {options.ranks:,} ranks write their scripts")
    end_s = _WARM_UP_S + options.minutes * 60 + 3 * INTERVAL_S
    job = hang.Job(options.ranks, _WARM_UP_S + _HANGS_AFTER_S, end_s)
    latest_s = {}
    runs = [(name, False) for name in options.databases if options.workers != "with"]
    runs += [(name, True) for name in options.databases if name != "SQLite" and options.workers != "without"]
    for name, with_workers in runs:
        title = f"{name}, with a worker" if with_workers else name

        def row(part: str, figures: str, target: str, met: bool, title: str = title) -> None:
            what = f"{options.large:,} GPUs for {options.minutes:g} minutes: {part}"
            table.row(what, title, figures, target, met)

        say(f"{title}: {options.large:,} GPUs enrol, and get their history")
        with site(folder / name, name) as ours:
            latest_s[title] = _run(ours, reel, job, options, with_workers, row)
        shutil.rmtree(folder / name)
    reel.sick_from = {}
    their_s = _prometheus_latest_s(folder / "prometheus", reel, options.large)
    for title, our_s in latest_s.items():
        table.ratio(
            f"Latest state of {options.large:,} GPUs", title, our_s * 1000, their_s * 1000, "ms", 0.05
        )


def _run(ours: Site, reel: Reel, job: hang.Job, options: Namespace, with_workers: bool, row: _Row) -> float:
    """Gives the seconds for the latest state of all GPUs."""
    nodes, reel.sick_from = options.large // GPUS_PER_NODE, {}
    others = nodes - options.ranks // GPUS_PER_NODE
    ours.enrol(others)
    tokens = job.enrol(ours)
    ours.add_past_hour(reel, nodes)
    expiry.plant_expired_hour(ours, reel, nodes)
    ours.start_jobs(reel)
    stored_before, expired = ours.stored_reports(), expiry.expired_chunks(ours)
    with ExitStack() as programs:
        receiver, counted = programs.enter_context(Receiver()), [ours]
        flags = ("--webhook", receiver.url, "--public-url", "http://127.0.0.1")
        if with_workers:
            counted.append(started := programs.enter_context(workers(ours, *flags)))
            flags = started.options
        server, began = ours.serve(*flags), time.time() + _LOADS_IN_S
        sick = random.Random(1).sample(range(others), _SICK_GPUS)
        reel.sick_from = dict.fromkeys(sick, began + _WARM_UP_S + _SICK_AFTER_S)
        with ExitStack() as nodes_report:
            healthy = nodes_report.enter_context(crowd.agents(reel, server.port, ours.tokens))
            hung = nodes_report.enter_context(job.reporting(server.port, tokens, began))
            time.sleep(max(began + _WARM_UP_S - time.time(), 0))
            say(f"the run begins, in process {server.pid}")
            ours.start_compaction()
            expiry.start_expiry(ours)
            with viewers.watching(server) as watched:
                busy = _watch(counted, round(options.minutes * 60))
            compacted, left = ours.compacted_reports(), expiry.expired_chunks(ours)
            latest_s, states = server.timed("/api/v1/gpu-states", 9)
            incidents = json.loads(server.get("/api/v1/incidents?limit=1000"))["items"]
        alerts = [message["incident"]["check"] for message in receiver.messages]
    answers = healthy + hung
    _cost_rows(busy, answers, row)
    sent, stored = GPUS_PER_NODE * len(answers), ours.stored_reports() - stored_before
    refused = GPUS_PER_NODE * sum(not each.stored for each in answers)
    row("loss", f"{sent:,} reports due, {refused:,} refused, {stored:,} stored", "none", sent == stored)
    taken = reports_between(answers, busy.began, busy.ended)
    row("compaction", f"{compacted:,} reports compacted, {taken:,} taken", "keeps up", compacted >= taken)
    gone = expired - left
    row(
        "expiry",
        f"{gone:,} of {expired:,} chunks removed",
        "keeps up",
        gone >= expired * options.minutes / 60,
    )
    _viewer_rows(watched, row)
    _incident_rows(incidents, alerts, job, began + _WARM_UP_S + _HANGS_AFTER_S, sick, row)
    if sum(value is not None for value in states["values"]) != options.large:
        raise RuntimeError("the latest state lacks some GPUs")
    return latest_s


def _prometheus_latest_s(folder: Path, reel: Reel, gpus: int) -> float:
    say(f"Prometheus scrapes one gauge of {gpus:,} GPUs")
    query = "/api/v1/query?query=gpu_utilization_percent"
    with scraping(folder, reel, gpus // GPUS_PER_NODE, 1) as prometheus:
        for _ in range(12):
            time.sleep(INTERVAL_S)
            if len(json.loads(prometheus.get(query))["data"]["result"]) == gpus:
                return prometheus.timed(query, 7)[0]
    raise RuntimeError("Prometheus has not scraped every GPU")


def _watch(counted: list[Any], seconds: int) -> _Window:
    began, cpu_s, memory = time.time(), sum(each.cpu_s() for each in counted), []
    while time.time() < began + seconds:
        time.sleep(5)
        memory.append(sum(each.memory_bytes() for each in counted))
    return _Window(began, time.time(), sum(each.cpu_s() for each in counted) - cpu_s, memory)


def _cost_rows(busy: _Window, answers: list[crowd.Answer], row: _Row) -> None:
    cores = busy.cpu_s / (busy.ended - busy.began)
    row("CPU", f"{cores:.2f} cores", "at most 1", cores <= 1)
    spans = sorted(each.took_s * 1000 for each in answers if each.due_at >= busy.began)
    median, p99 = statistics.median(spans), spans[len(spans) * 99 // 100]
    figures = f"median {median:.0f}, p99 {p99:.0f}, most {spans[-1]:.0f} ms"
    row("acknowledgement", figures, "p99 under 500", p99 < 500)
    late = Counter(int(each.due_at - busy.began) for each in answers if each.took_s >= 0.5)
    say(f"late pulses, by second: {dict(sorted(late.most_common(60)))}")
    fifth = len(busy.memory_bytes) // 5
    early, last = (statistics.mean(busy.memory_bytes[n * fifth : (n + 1) * fifth]) / 1e6 for n in (1, 4))
    row(
        "memory", f"{early:.0f} MB in the second fifth, {last:.0f} in the last", "flat", last <= early * _FLAT
    )


def _viewer_rows(watched: viewers.Watched, row: _Row) -> None:
    for line in watched.lines():
        say(line)
    pages = sorted(each.took_s * 1000 for answers in watched.answers.values() for each in answers)
    scrape_s = statistics.median(each.took_s for each in watched.scrapes)
    figures = f"{len(pages):,} answers: median {statistics.median(pages):.0f}, p99 "
    figures += (
        f"{pages[len(pages) * 99 // 100]:.0f} ms; {len(watched.scrapes)} scrapes: median {scrape_s:.1f} s"
    )
    row("dashboards", figures, "all are answered", not watched.failures())


def _incident_rows(
    incidents: list[dict], alerts: list[str], job: hang.Job, hung_at: float, sick: list[int], row: _Row
) -> None:
    hangs = [each for each in incidents if each["kind"] == "job"]
    causes = [(each["cause"]["kind"], [s["rank"] for s in each["cause"]["suspects"]]) for each in hangs]
    figures = f"{causes[:3]}, opened after {[round(each['opened_at'] - hung_at) for each in hangs[:3]]} s"
    truth = job.truth.kind, [job.truth.rank]
    row("the hang", figures, f"one incident: {truth}", causes == [truth])
    planted = Counter((node_name(number), "gpu-row-remap") for number in sick)
    found = Counter(
        (each["node"], each["check"]) for each in incidents if each["kind"] not in ("job", "fleet")
    )
    missed, wrong = (planted - found).total(), (found - planted).total()
    figures = f"{missed} of {len(sick)} missed, {wrong} other incidents; alerts: {dict(Counter(alerts))}"
    row("sick GPUs", figures, "one incident for each", not missed and not wrong)

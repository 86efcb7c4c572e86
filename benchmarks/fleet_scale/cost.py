"""CPU and memory for one fleet, which reports to wavewatch on both databases and to Prometheus at once."""

import re
import socket
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.fleet_scale import crowd, programs
from benchmarks.fleet_scale.installation import site
from benchmarks.fleet_scale.load import GPUS_PER_NODE, Reel
from benchmarks.fleet_scale.table import Table, say
from wavewatch.model.pulse import GAUGES

WARM_UP_S = 40
_TARGETS = {"SQLite": (0.35, 0.25), "PostgreSQL": (0.5, 0.45)}  # CPU and memory
_OWN_SERIES = 5  # `up` and the like, for each target


@contextmanager
def scraping(folder: Path, reel: Reel, nodes: int, gauge_count: int) -> Iterator[programs.Program]:
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        crowd.exporters(reel, listener, nodes, gauge_count),
        programs.prometheus(folder, listener.getsockname()[1], nodes) as prometheus,
    ):
        yield prometheus


def reports_between(answers: list[crowd.Answer], began: float, ended: float) -> int:
    return GPUS_PER_NODE * sum(each.stored for each in answers if began <= each.due_at < ended)


def measure(folder: Path, reel: Reel, options: Namespace, table: Table) -> None:
    nodes = options.small // GPUS_PER_NODE
    with ExitStack() as stack:
        sites = {name: stack.enter_context(site(folder / name, name)) for name in options.databases}
        for each in sites.values():
            each.enrol(nodes)
            each.start_jobs(reel)
            each.add_past_hour(reel, -(-nodes * options.window // 3600))  # as much as the window takes in
        answers = {
            name: stack.enter_context(crowd.agents(reel, each.serve().port, each.tokens))
            for name, each in sites.items()
        }
        prometheus = stack.enter_context(scraping(folder / "prometheus", reel, nodes, len(GAUGES)))
        say(f"{options.small:,} GPUs report for {WARM_UP_S} + {options.window} s")
        time.sleep(WARM_UP_S)
        measured = sites | {"Prometheus": prometheus}
        scraped, began = _scraped_reports(prometheus), time.time()
        before = {name: each.cpu_s() for name, each in measured.items()}
        for each in sites.values():
            each.start_compaction()
        memory = dict.fromkeys(measured, 0.0)
        for _ in range(10):
            time.sleep(options.window / 10)
            memory = {name: memory[name] + each.memory_bytes() / 10e6 for name, each in measured.items()}
        cpu_us = {name: (each.cpu_s() - before[name]) * 1e6 for name, each in measured.items()}
        ended, scraped = time.time(), _scraped_reports(prometheus) - scraped
        compacted = {name: each.compacted_reports() for name, each in sites.items()}
    say(f"Prometheus took {scraped:,.0f} reports")
    for name in sites:
        reports, (most_cpu, most_memory) = reports_between(answers[name], began, ended), _TARGETS[name]
        say(f"wavewatch on {name} took {reports:,} reports, and compacted {compacted[name]:,}")
        ours, theirs = cpu_us[name] / reports, cpu_us["Prometheus"] / scraped
        table.ratio(f"CPU per GPU report, {options.small:,} GPUs", name, ours, theirs, "µs", most_cpu)
        table.ratio(
            f"Memory, {options.small:,} GPUs", name, memory[name], memory["Prometheus"], "MB", most_memory
        )


def _scraped_reports(prometheus: programs.Program) -> float:
    pattern = rb"^prometheus_tsdb_head_samples_appended_total\S* (\S+)$"
    appended = sum(map(float, re.findall(pattern, prometheus.get("/metrics"), re.MULTILINE)))
    return appended / (len(GAUGES) * GPUS_PER_NODE + _OWN_SERIES) * GPUS_PER_NODE

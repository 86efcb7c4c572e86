"""CPU and memory for one fleet, which reports to wavewatch on both databases and to both peers at once."""

import socket
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.fleet_scale import crowd, programs
from benchmarks.fleet_scale.installation import site
from benchmarks.fleet_scale.load import GPUS_PER_NODE, Reel
from benchmarks.fleet_scale.table import Table, say
from wavewatch.model.pulse import GAUGES

WARM_UP_S = 40
_TARGETS = {"SQLite": (0.35, 0.25), "PostgreSQL": (0.5, 0.45)}  # CPU and memory
_SAMPLES_TAKEN = {
    "Prometheus": "prometheus_tsdb_head_samples_appended_total",
    "VictoriaMetrics": "vm_rows_added_to_storage_total",
}
_OWN_SERIES = 5  # `up` and the like, for each target


@contextmanager
def scraping(
    folder: Path, reel: Reel, nodes: int, gauge_count: int, peer: Any = programs.prometheus
) -> Iterator[programs.Program]:
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        crowd.exporters(reel, listener, nodes, gauge_count),
        peer(folder, listener.getsockname()[1], nodes) as program,
    ):
        yield program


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
        victoria = scraping(folder / "victoria", reel, nodes, len(GAUGES), programs.victoria_metrics)
        peers = {"Prometheus": prometheus, "VictoriaMetrics": stack.enter_context(victoria)}
        say(f"{options.small:,} GPUs report for {WARM_UP_S} + {options.window} s")
        time.sleep(WARM_UP_S)
        measured = sites | peers
        scraped, began = _scraped_reports(peers), time.time()
        before = {name: each.cpu_s() for name, each in measured.items()}
        for each in sites.values():
            each.start_compaction()
        memory = dict.fromkeys(measured, 0.0)
        for _ in range(10):
            time.sleep(options.window / 10)
            memory = {name: memory[name] + each.memory_bytes() / 10e6 for name, each in measured.items()}
        cpu_us = {name: (each.cpu_s() - before[name]) * 1e6 for name, each in measured.items()}
        ended = time.time()
        scraped = {name: count - scraped[name] for name, count in _scraped_reports(peers).items()}
        compacted = {name: each.compacted_reports() for name, each in sites.items()}
    for name, count in scraped.items():
        say(f"{name} took {count:,.0f} reports, at {cpu_us[name] / count:.3g} µs, in {memory[name]:.0f} MB")
    for name in sites:
        reports, (most_cpu, most_memory) = reports_between(answers[name], began, ended), _TARGETS[name]
        say(f"wavewatch on {name} took {reports:,} reports, and compacted {compacted[name]:,}")
        ours, theirs = cpu_us[name] / reports, cpu_us["Prometheus"] / scraped["Prometheus"]
        table.ratio(f"CPU per GPU report, {options.small:,} GPUs", name, ours, theirs, "µs", most_cpu)
        table.ratio(
            f"Memory, {options.small:,} GPUs", name, memory[name], memory["Prometheus"], "MB", most_memory
        )


def _scraped_reports(peers: dict[str, programs.Program]) -> dict[str, float]:
    for_a_report = len(GAUGES) + _OWN_SERIES / GPUS_PER_NODE
    return {name: programs.counted(peer, _SAMPLES_TAKEN[name]) / for_a_report for name, peer in peers.items()}

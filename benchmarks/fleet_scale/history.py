"""One node's day: what it takes on disk, and how fast one GPU's comes back."""

import itertools
import random
import subprocess
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec

from benchmarks.fleet_scale import load, programs
from benchmarks.fleet_scale.installation import Site, site
from benchmarks.fleet_scale.table import Table, say
from wavewatch.agents.backends.simulated.shapes import gpu_uuid
from wavewatch.app.ingest.pulses import Push
from wavewatch.app.nodes.history.compaction import compact
from wavewatch.model.messages import PulseMessage
from wavewatch.model.pulse import GAUGES

_DAY_S = 86_400
_BLOCK_S = 7200
_POINTS = 360


def measure(folder: Path, _reel: load.Reel, options: Namespace, table: Table) -> None:
    say("a day of one node goes into each database")
    now = int(time.time())
    ticks = range(now - _DAY_S, now, load.INTERVAL_S)
    # A node's ticks jitter. The peers get none, since they align their own.
    messages = list(load.pulses(load.stations()[0], [tick + random.uniform(0, 0.02) for tick in ticks]))
    gpu = gpu_uuid("nvidia", load.node_name(0), 0)
    query = {"query": f'{{UUID="{gpu}"}}', "start": now - _DAY_S, "end": now, "step": _DAY_S // _POINTS}
    reports, path = len(messages) * load.GPUS_PER_NODE, f"/api/v1/query_range?{urlencode(query)}"
    prometheus_bytes = _backfill(folder / "prometheus", ticks, messages) / reports
    with ExitStack() as stack:
        prometheus = stack.enter_context(programs.prometheus(folder / "prometheus"))
        # With its cache, it would answer a repeated question without reading what it has stored.
        victoria = stack.enter_context(
            programs.victoria_metrics(folder / "victoria", 0, 0, "-search.disableCache")
        )
        victoria_bytes = _import(victoria, ticks, messages) / reports
        asked, our_bytes = {"Prometheus": (prometheus, path), "VictoriaMetrics": (victoria, path)}, {}
        for name in options.databases:
            ours = stack.enter_context(site(folder / name, name))
            our_bytes[name] = _bytes_per_report(ours, messages)
            asked[name] = ours.serve(), f"/api/v1/gpus/{gpu}/history?span_s={_DAY_S}"
        timed = dict(zip(asked, programs.timed_in_turn([*asked.values()], 60), strict=True))
    for _, answer in timed.values():
        _check(answer)
    ms = {name: seconds * 1000 for name, (seconds, _) in timed.items()}
    for name in options.databases:
        disk, day = "Disk per report, compacted", "One GPU's 24 hours, over HTTP"
        table.ratio(disk, name, our_bytes[name], prometheus_bytes, "B", 0.6)
        table.ratio(disk, name, our_bytes[name], victoria_bytes, "B", 1, peer="VictoriaMetrics")
        table.ratio(day, name, ms[name], ms["Prometheus"], "ms", 1)
    say(f"VictoriaMetrics gives one GPU's 24 hours in {ms['VictoriaMetrics']:.3g} ms")


def _check(answer: dict[str, Any]) -> None:
    columns = (
        answer["gauges"].values()
        if "gauges" in answer
        else [each["values"] for each in answer["data"]["result"]]
    )
    if len(columns) != len(GAUGES) or min(map(len, columns)) < _POINTS - 2:
        raise RuntimeError(f"an answer lacks series or points: {[len(column) for column in columns]}")


def _bytes_per_report(ours: Site, messages: list[PulseMessage]) -> float:
    ours.enrol(1)
    ours.intake.store(
        [Push(1, msgspec.json.encode(each), each.at + random.uniform(0, 0.01)) for each in messages]
    )
    while compact(ours.context, "") < time.time() + 1:
        pass
    return ours.chunk_bytes() / ours.compacted_reports()


def _import(victoria: programs.Program, ticks: range, messages: list[PulseMessage]) -> float:
    """The bytes of its merged parts. Its index of labels is left out, since more days would share it."""
    rows, names = [load.values(message) for message in messages], load.series(0)
    for n, name in enumerate(names):
        lines = (f"{name} {values[n]} {tick * 1000}\n" for tick, values in zip(ticks, rows, strict=True))
        victoria.request("/api/v1/import/prometheus", "".join(lines).encode())
    months = len({time.gmtime(tick).tm_mon for tick in ticks})  # it keeps each apart
    for _ in range(30):
        victoria.get("/internal/force_flush")
        victoria.get("/internal/force_merge")
        time.sleep(2)
        stored = (programs.counted(victoria, f'vm_{kind}{{type="storage/') for kind in ("rows", "parts"))
        if tuple(stored) == (len(names) * len(rows), months):
            return programs.counted(victoria, 'vm_data_size_bytes{type="storage/')
    raise RuntimeError("VictoriaMetrics has not merged all of its samples")


def _backfill(folder: Path, ticks: range, messages: list[PulseMessage]) -> int:
    """The bytes of the blocks' chunks. Their indexes are left out, since larger blocks would share them."""
    folder.mkdir()
    text, names = folder / "block.txt", load.series(0)
    for _, pairs in itertools.groupby(zip(ticks, messages, strict=True), lambda pair: pair[0] // _BLOCK_S):
        rows = [(tick, load.values(message)) for tick, message in pairs]
        lines = (f"{name} {values[n]} {tick}\n" for n, name in enumerate(names) for tick, values in rows)
        text.write_text("".join(lines) + "# EOF\n")
        command = [
            programs.find("promtool"),
            "tsdb",
            "create-blocks-from",
            "openmetrics",
            text,
            folder / "data",
        ]
        subprocess.run(command, check=True, capture_output=True)
    return sum(path.stat().st_size for path in folder.glob("data/*/chunks/*"))

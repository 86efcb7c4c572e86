"""One node's day: what it takes on disk, and how fast one GPU's comes back."""

import itertools
import random
import subprocess
import time
from argparse import Namespace
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from benchmarks.fleet_scale import load, programs
from benchmarks.fleet_scale.installation import site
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
    # A node's ticks jitter. Prometheus gets none, since it aligns its own.
    messages = list(load.pulses(load.stations()[0], [tick + random.uniform(0, 0.02) for tick in ticks]))
    gpu = gpu_uuid("nvidia", load.node_name(0), 0)
    their_bytes = _backfill(folder / "prometheus", ticks, messages) / len(messages) / load.GPUS_PER_NODE
    query = {"query": f'{{UUID="{gpu}"}}', "start": now - _DAY_S, "end": now, "step": _DAY_S // _POINTS}
    with programs.prometheus(folder / "prometheus") as prometheus:
        their_s, answer = prometheus.timed(f"/api/v1/query_range?{urlencode(query)}", 30)
    _check([each["values"] for each in answer["data"]["result"]])
    for name in options.databases:
        with site(folder / name, name) as ours:
            ours.enrol(1)
            ours.intake.store(
                [Push(1, msgspec.json.encode(each), each.at + random.uniform(0, 0.01)) for each in messages]
            )
            while compact(ours.context, "") < time.time() + 1:
                pass
            our_bytes = ours.chunk_bytes() / ours.compacted_reports()
            our_s, answer = ours.serve().timed(f"/api/v1/gpus/{gpu}/history?span_s={_DAY_S}", 30)
        _check(list(answer["gauges"].values()))
        table.ratio("Disk per report, compacted", name, our_bytes, their_bytes, "B", 0.6)
        table.ratio("One GPU's 24 hours, over HTTP", name, our_s * 1000, their_s * 1000, "ms", 1)


def _check(columns: list[list[object]]) -> None:
    if len(columns) != len(GAUGES) or min(map(len, columns)) < _POINTS - 2:
        raise RuntimeError(f"an answer lacks series or points: {[len(column) for column in columns]}")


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

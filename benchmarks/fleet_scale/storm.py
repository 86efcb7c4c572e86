"""A storm of faults in the large fleet and in a tenth of it: the cost for each GPU, and who is told what."""

import json
import math
import multiprocessing
import shutil
import time
from argparse import Namespace
from collections import Counter
from contextlib import ExitStack
from ctypes import c_double
from pathlib import Path

from sqlalchemy import select

from benchmarks.fleet_scale import crowd
from benchmarks.fleet_scale.installation import site
from benchmarks.fleet_scale.load import GPUS_PER_NODE, INTERVAL_S, Reel, node_name
from benchmarks.fleet_scale.storm_faults import StormReel, plan, send_xids
from benchmarks.fleet_scale.table import Table, say
from tests.receiver import Receiver
from wavewatch.app.incidents.tables import incidents

_WARM_UP_S = 70  # after its start, a large server also reads every inventory, once
_QUIET_S, _STORM_S = 40, 110
# Or the first alerts of ports, mounts and silent nodes would take up to five minutes.
_RULES = '[[rule]]\nname = "soon"\npage_after_s = 45\n'
# A group alerts again when it has grown fivefold, and four faults can alert before they are a group.
_MOST_ALERTS_OF_A_FAULT = 7


class _Fleet:
    def __init__(self, stack: ExitStack, folder: Path, database: str, reel: Reel, nodes: int) -> None:
        self.gpus, self._reel, self._faults = nodes * GPUS_PER_NODE, reel, plan(nodes)
        self._rules, self._to_fall_silent = folder / "rules.toml", ExitStack()
        self.site = stack.enter_context(site(folder, database))
        self._receiver = stack.enter_context(Receiver())
        self.site.enrol(nodes)
        self.site.start_jobs(reel)
        self._rules.write_text(_RULES)

    def serve(self) -> None:
        self._port = self.site.serve("--webhook", self._receiver.url, "--rules", str(self._rules)).port

    def report(self, stack: ExitStack, storm_at: c_double) -> None:
        heard, tokens = min(n for n, check in self._faults.items() if check == "node-down"), self.site.tokens
        reels = [StormReel(self._reel, self._faults, storm_at, first) for first in (0, heard)]
        stack.push(self._to_fall_silent)
        self._to_fall_silent.enter_context(crowd.agents(reels[1], self._port, tokens[heard:]))
        self.answers = stack.enter_context(crowd.agents(reels[0], self._port, tokens[:heard]))

    def begin_storm(self) -> None:
        self._to_fall_silent.close()
        send_xids(self._reel, self._faults, self._port, self.site.tokens)

    def check(self, database: str, storm_at: float, table: Table) -> None:
        def row(part: str, figures: str, target: str, met: bool) -> None:
            table.row(f"A storm in {self.gpus:,} GPUs: {part}", database, figures, target, met)

        c = incidents.c
        with self.site.context.database.read() as db:
            # Nodes are silent until the benchmark has connected them.
            in_the_storm = c.resolved_at.is_(None) | (c.resolved_at >= storm_at)
            rows = db.execute(select(c.kind, c.node, c.check_name, c.resolved_at).where(in_the_storm)).all()
        planted = Counter((node_name(n), check) for n, check in self._faults.items())
        found = Counter((each.node, each.check_name) for each in rows if each.kind != "fleet")
        missed, others = (planted - found).total(), (found - planted).total()
        ended = sum(each.resolved_at is not None for each in rows)
        figures = f"{len(planted):,} faults: {missed} missed, {others} other incidents, {ended} resolved"
        figures += "".join(f" ({n} {check})" for check, n in Counter(k for _, k in found - planted).items())
        row("incidents", figures, "one for each fault", not (missed or others or ended))
        posts = (post for post in self._receiver.posts if post.at >= storm_at)
        alerts = Counter(json.loads(post.body)["incident"]["check"] for post in posts)
        counts = [alerts[check] for check in set(self._faults.values())]
        figures = f"{alerts.total()} in all, {min(counts)} to {max(counts)} for each kind of fault"
        few = min(counts) >= 1 and max(counts) <= _MOST_ALERTS_OF_A_FAULT and sum(counts) == alerts.total()
        row("alerts", figures, f"1 to {_MOST_ALERTS_OF_A_FAULT} for each", few)
        answers = [each for each in self.answers if each.due_at >= storm_at]
        spans, lost = sorted(each.took_s * 1000 for each in answers), sum(not each.stored for each in answers)
        figures = f"p99 {spans[len(spans) * 99 // 100]:.0f}, most {spans[-1]:.0f} ms, {lost} pulses lost"
        row("acknowledgement", figures, "none lost", not lost)


def measure(folder: Path, reel: Reel, options: Namespace, table: Table) -> None:
    """Both fleets run at once, so that a change in the cores' speed hits them alike."""
    nodes = options.large // GPUS_PER_NODE
    for name in options.databases:
        say(f"{name}: {options.large:,} GPUs and a tenth of them enrol")
        folders = {size: folder / f"{name}-{size}" for size in (nodes, nodes // 10)}
        with ExitStack() as stack:
            large, tenth = fleets = [
                _Fleet(stack, place, name, reel, size) for size, place in folders.items()
            ]
            storm_at, quiet, storm = _play(fleets)
            for each in (tenth, large):
                each.check(name, storm_at, table)
        for state, (large_us, tenth_us) in {"quiet": quiet, "in a storm": storm}.items():
            figures = f"{tenth_us:.3g} µs, then {large_us:.3g} µs for each GPU in {INTERVAL_S} s"
            figures += f": {large_us / tenth_us:.2f} x"
            title = f"From {tenth.gpus:,} to {large.gpus:,} GPUs, {state}"
            table.row(title, name, figures, "at most 1 x", large_us <= tenth_us)
        for place in folders.values():
            shutil.rmtree(place)


def _play(fleets: list[_Fleet]) -> tuple[float, list[float], list[float]]:
    """When the storm began, and each fleet's CPU for a GPU and interval before it and in it."""

    def wait_until(at: float) -> tuple[float, list[float]]:
        time.sleep(max(at - time.time(), 0))
        return time.time(), [each.site.cpu_s() * 1e6 / each.gpus for each in fleets]

    def cost(before: tuple[float, list[float]], after: tuple[float, list[float]]) -> list[float]:
        intervals = (after[0] - before[0]) / INTERVAL_S
        return [(late - early) / intervals for early, late in zip(before[1], after[1], strict=True)]

    for each in fleets:
        each.serve()
    shared = multiprocessing.RawValue(c_double, math.inf)
    with ExitStack() as stack:
        for each in fleets:
            each.report(stack, shared)
        shared.value = storm_at = time.time() + _WARM_UP_S + _QUIET_S
        warm, quiet = wait_until(storm_at - _QUIET_S), wait_until(storm_at)
        say(f"the storm begins, and lasts {_STORM_S} s")
        for each in fleets:
            each.begin_storm()
        end = wait_until(storm_at + _STORM_S)
    return storm_at, cost(warm, quiet), cost(quiet, end)

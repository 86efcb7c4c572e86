"""Scores the alerts on SIMULATED jobs: python -m benchmarks.scenarios [--part NAME] [--rounds N]

No GPU is involved. The agent's rules, the server's judges and the database are real; the counters and the
waves are made up. Counters are noisy, pulses come late or never, nodes report out of step, and their
clocks are wrong. Each hang runs twice: with automatic captures, and with none.
Exits with 1 if a hang is missed or alerts twice, a wrong rank or node is ever named, or a look-alike alerts;
or if under 95% of stragglers are named within 3 minutes, or a steady job is called slow.
"""

import argparse
import functools
import operator
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import slow_scores
from benchmarks.simulated_server import NETWORK, START, Host
from tests.simulation import WARM_UP_PULSES, Simulation
from wavewatch.agents.backends.simulated import kernels
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.agents.backends.simulated.scenarios import SCENARIOS, Scenario
from wavewatch.agents.backends.simulated.world import WORKING, RankState
from wavewatch.app.core.listing import Window
from wavewatch.app.core.scope import EVERYONE
from wavewatch.app.incidents.service import list_incidents

WAITING = RankState(kernels.ALL_REDUCE)


def idle_stage(cast, rank, _since_s):
    """One rank is stuck, and a victim waits on the host. Of two ranks, pulses cannot tell which is which."""
    if rank == cast.odd:
        return RankState(kernels.LAYER_NORM)
    return RankState(cpu_percent=0.3) if rank == (cast.odd + 1) % cast.ranks else WAITING


def straggler(cast, rank, since_s):
    """The others wait for one rank for 70 s in every 100."""
    return WORKING if rank == cast.odd or since_s % 100 > 70 else WAITING


# Beside the simulator's own scenarios: these invite a wrong name, or a flapping alert.
SCENARIOS["dead-link"] = Scenario(lambda *_: WAITING, ("h100", "mi300x"), cause=None)
SCENARIOS["idle-victim"] = Scenario(idle_stage, ("h100", "mi300x"), kernel=kernels.LAYER_NORM, least_ranks=4)
SCENARIOS["straggler"] = Scenario(straggler, ("h100", "gfx1250"), hang=False, deserves_page=False)

PARTS = ("hangs", *slow_scores.SETS)
HANGS = (
    *("missed-barrier", "missed-cluster-barrier", "missing-rank", "parallel-groups", "stuck-queue"),
    *("lost-gpu", "silent-node", "dead-link", "idle-victim"),
)
SLOW = ("blocked-on-storage", "healthy", "idle-service", "checkpoint", "pausing-job", "straggler")
# The jobs that share a server, the sizes that they can have, and for how long they are watched.
BATCHES = ((HANGS, (2, 4, 8, 16, 32), 380), (SLOW, (2, 5, 9), 980))


@dataclass
class Outcome:
    opened_s: float | None = None
    paged_s: float | None = None
    incidents: set = field(default_factory=set)
    pages: set = field(default_factory=set)
    named: bool = False  # at the end
    wrong: str | None = None  # at any moment


def play(names, sizes, seconds, seed, consent):
    chance, start = random.Random(seed), START + WARM_UP_PULSES * 10
    fleets = [
        build(
            name,
            max(chance.choice(sizes), SCENARIOS[name].least_ranks, 9 * (name == "silent-node")),
            seed,
            start + chance.uniform(0, 10),
            shape="h100" if name == "silent-node" else chance.choice(SCENARIOS[name].shapes),
            consent=consent,
            first_node=1 + 100 * number,
        )
        for number, name in enumerate(names)
    ]
    outcomes = [Outcome() for _ in fleets]
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as data:
        host, whole = Host(Path(data)), functools.reduce(operator.add, fleets)
        simulation = Simulation(host, whole, seed=seed, spooled=seed % 2 == 0, **NETWORK)
        shifts = simulation.stations[::2], simulation.stations[1::2]
        for number in range(2 * (WARM_UP_PULSES + seconds // 10)):
            simulation.stations = shifts[number % 2]  # half of the nodes report 5 s after the others
            host.now -= 5
            simulation.step()
            incidents = list_incidents(host.context, EVERYONE, Window(limit=1000)).items
            for fleet, outcome in zip(fleets, outcomes, strict=True):
                observe(fleet, incidents, outcome, host.now)
        host.context.database.engine.dispose()
    return [(fleet.truth, outcome) for fleet, outcome in zip(fleets, outcomes, strict=True)]


def observe(fleet, incidents, outcome, now):
    truth, nodes = fleet.truth, {machine.name for machine in fleet.machines}
    for each in (each for each in incidents if each.job_name == truth.job or each.node in nodes):
        outcome.incidents.add(each.id)
        if outcome.opened_s is None:
            outcome.opened_s = now - truth.start
        if each.paged_at is not None:
            outcome.pages.add(each.id)
            outcome.paged_s = outcome.paged_s or each.paged_at - truth.start
        if each.verdict == "lost":
            outcome.named = each.summary.startswith(f"GPU {truth.gpu_index} of {truth.node} ")
            outcome.wrong = outcome.wrong or (None if outcome.named else each.summary)
        if each.kind != "job":
            continue
        # In a look-alike with no stated cause, the first rank is the one that the others wait for.
        rank = 0 if not truth.hang and truth.rank is None else truth.rank
        node = truth.node or (None if truth.hang else fleet.machines[0].name)
        by_node = truth.hang and truth.rank is None
        if (each.node and each.node != node) or (each.suspect and not by_node and each.suspect.rank != rank):
            outcome.wrong = outcome.wrong or each.summary
        outcome.named = bool(each.node if by_node else each.suspect)


def faults(truth, outcome):
    if outcome.wrong:
        yield f"a wrong name: {outcome.wrong}"
    if truth.hang and not outcome.pages:
        yield "a missed hang"
    if len(outcome.pages) > truth.deserves_page:
        yield "a second page" if truth.deserves_page else "a false page"


def spread(values):
    known = [value for value in values if value is not None]
    return f"{statistics.median(known):.0f} / {max(known):.0f}" if known else "-"


def print_table(results):
    print("| Scenario | Runs | Paged | Named right | Named nobody | Named wrong | Opened, s | Paged, s |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    by_scenario = defaultdict(list)
    for truth, outcome in results:
        by_scenario[truth.scenario].append(outcome)
    for name, runs in by_scenario.items():
        wrong, right = sum(bool(r.wrong) for r in runs), sum(r.named and not r.wrong for r in runs)
        counts = (len(runs), sum(bool(r.pages) for r in runs), right, len(runs) - right - wrong, wrong)
        delays = spread(r.opened_s for r in runs), spread(r.paged_s for r in runs)
        print("|", " | ".join(map(str, (name, *counts, *delays))), "|")
    hangs = [outcome for truth, outcome in results if truth.hang]
    caused = [outcome for truth, outcome in results if truth.hang and truth.node]
    others = [outcome for truth, outcome in results if not truth.hang]
    print(
        f"\n{len(results)} scenarios. Hangs paged: {sum(bool(o.pages) for o in hangs)} of {len(hangs)}."
        f" Culprits named: {sum(o.named and not o.wrong for o in caused)} of {len(caused)}."
        f" Wrong names: {sum(bool(o.wrong) for _, o in results)}."
        f" False pages: {sum(bool(o.pages) for o in others)} of {len(others)} look-alikes."
        " Delays are median / longest, from the start of the trouble."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=14, help="each has every scenario once")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--part", choices=PARTS, action="append", help="the last two are of slow jobs")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.rounds)
    parts = arguments.part or PARTS
    met = [score_hangs(seeds) if part == "hangs" else slow_scores.score(part, seeds) for part in parts]
    return int(not all(met))


def score_hangs(seeds):
    failed = False
    for consent, title in (("auto", "with automatic captures"), ("never", "with no captures")):
        print(f"\nSimulated jobs, {title}\n", flush=True)
        with ProcessPoolExecutor() as pool:
            plays = [(seed, pool.submit(play, *batch, seed, consent)) for seed in seeds for batch in BATCHES]
        results = []
        for seed, played in plays:
            for truth, outcome in played.result():
                results.append((truth, outcome))
                for fault in faults(truth, outcome):
                    failed = True
                    print(f"{truth.scenario}, seed {seed}: {fault}", flush=True)
        print_table(results)
    return not failed


if __name__ == "__main__":
    sys.exit(main())

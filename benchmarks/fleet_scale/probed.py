"""python -m benchmarks.fleet_scale.probed: one very large SIMULATED job hangs.

Each node sends what the real agent makes of its simulated GPUs, over HTTP and in real time, to a server in
its own process. NVIDIA nodes see the hang within a second, so their early pulses and probes come in bursts.
`--suspect-after 5` makes the cause wait for the probes alone. Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import gc
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import uvloop
from sqlalchemy import func, select

from benchmarks.fleet_scale import crowd, load, programs
from benchmarks.fleet_scale.installation import DATABASES, Site
from benchmarks.fleet_scale.workers import workers
from wavewatch.agents.backends.simulated.agent import SimulatedAgent
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.agents.backends.simulated.world import Machine
from wavewatch.agents.probe.reading import GAP_S
from wavewatch.app.access.service import identify
from wavewatch.app.captures.tables import stacks
from wavewatch.app.ingest.enrolment import enrol
from wavewatch.app.ingest.inventory import store_inventory

# With NCCL's counts, and with none, where every rank's probe is needed.
_CASES = {"skipped-collective": "h100", "blocked-loader": "mi300x"}
_START, _WARM_S, _HANG_S, _END_S = 1_800_000_000, 10, 30, 70
_WITHIN_S, _MOST_KB, _P99_MS = 5, 200, 500


class Push(NamedTuple):
    due_s: float
    kind: str
    body: bytes


class Answer(NamedTuple):
    push: Push
    took_s: float  # from when it was due
    stored: bool


def _script(site: Site, machine: Machine, shape: str) -> tuple[str, list[Push]]:
    token = enrol(site.context, identify(site.context, site.fleet_token, ("api",)), machine.name)
    agent, phase_s, seen_s = SimulatedAgent(machine), random.uniform(0, 10), _HANG_S + random.random()
    pushes, early_s = [], (seen_s + 1, seen_s + 7) if shape == "h100" else ()
    for at_s in sorted([*(phase_s + each for each in range(0, _END_S, 10)), *early_s]):
        for kind, message in agent.step(_START + at_s):
            if kind == "inventory":
                store_inventory(site.context, identify(site.context, token, ("node",)).node_id, message)
            else:
                pushes.append(Push(at_s + GAP_S * (kind == "probe"), kind, msgspec.json.encode(message)))
    return token, sorted(pushes)


async def _node(port: int, token: str, pushes: list[Push], began: float) -> list[Answer]:
    answers, connection = [], None
    for push in pushes:
        await asyncio.sleep(began + push.due_s - time.time())
        reader, writer = connection = connection or await asyncio.open_connection("127.0.0.1", port)
        head = (
            f"POST /api/v1/agent/{push.kind} HTTP/1.1\r\nHost: wavewatch\r\nAuthorization: Bearer {token}\r\n"
        )
        writer.write(f"{head}Content-Length: {len(push.body)}\r\n\r\n".encode() + push.body)
        answer = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(answer.partition(b"content-length:")[2].split()[0]))
        answers.append(Answer(push, time.time() - began - push.due_s, answer[9:12] == b"200"))
    writer.close()
    return answers


def _cause_at(server: programs.Program, kind: str, rank: int, until: float) -> tuple[float, int] | None:
    while time.time() < until:
        for each in json.loads(server.get("/api/v1/incidents"))["items"]:
            if (each["cause"]["kind"], [s["rank"] for s in each["cause"]["suspects"]]) == (kind, [rank]):
                return time.time(), each["id"]
        time.sleep(0.25)
    return None


async def _usage(counted: dict[str, Any], began: float) -> dict[str, dict[str, float]]:
    """Of each program with its children, before the hang and during it."""
    cpu_s, memory = [], []
    for at_s in (_WARM_S, _HANG_S, _END_S):
        await asyncio.sleep(began + at_s - time.time())
        cpu_s.append({name: each.cpu_s() for name, each in counted.items()})
        memory.append(
            await asyncio.to_thread(lambda: {n: each.memory_bytes() for n, each in counted.items()})
        )
    return {
        name: {
            "cores_before": round((cpu_s[1][name] - cpu_s[0][name]) / (_HANG_S - _WARM_S), 2),
            "cores_during": round((cpu_s[2][name] - cpu_s[1][name]) / (_END_S - _HANG_S), 2),
            "mb_before": memory[1][name] // 10**6,
            "mb_after": memory[2][name] // 10**6,
        }
        for name in counted
    }


async def _play(server, scripts, truth, counted):
    began = time.time() + 1
    watching = asyncio.to_thread(_cause_at, server, truth.kind, truth.rank, began + _END_S + 30)
    nodes = (_node(server.port, *each, began) for each in scripts)
    found, usage, *answers = await asyncio.gather(watching, _usage(counted, began), *nodes)
    return began, found, usage, [answer for node in answers for answer in node]


def _milliseconds(answers: Iterable[Answer | crowd.Answer]) -> dict[str, int] | None:
    took = sorted(round(1000 * each.took_s) for each in answers)
    if not took:
        return None
    return {"median": took[len(took) // 2], "p99": took[len(took) * 99 // 100], "slowest": took[-1]}


def measure(scenario: str, shape: str, arguments: argparse.Namespace) -> dict[str, object]:
    fleet, others = build(scenario, arguments.ranks, 1, _START + _HANG_S, shape=shape), []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder).chmod(0o755)
        site = Site(Path(folder, "site"), stack, arguments.database)
        if arguments.beside:
            site.enrol(arguments.beside // load.GPUS_PER_NODE)
            site.start_jobs(reel := load.Reel())
        scripts = [_script(site, machine, shape) for machine in fleet.machines]
        options, counted = ("--suspect-after", "5"), {}
        if arguments.workers:
            counted["worker_and_redis"] = started = stack.enter_context(workers(site, *options))
            options = started.options
        counted |= {"server": (server := site.serve(*options)), "server_and_database": site}
        if arguments.beside:
            others = stack.enter_context(crowd.agents(reel, server.port, site.tokens))
        gc.freeze()
        began, found, usage, answers = uvloop.run(_play(server, scripts, fleet.truth, counted))
        page_kb = found and len(server.get(f"/incidents/{found[1]}")) // 1000
        with site.context.database.read() as db:
            stored_stacks = db.scalar(select(func.count()).select_from(stacks))
    pulses = [each for each in answers if each.push.kind == "pulse"]
    probes = [each for each in answers if each.push.kind == "probe"]
    firsts = (next(each.due_s for each in pushes if each.kind == "probe") for _, pushes in scripts)
    cause_s = found and round(found[0] - began - max(firsts), 1)
    refused = sum(not each.stored for each in (*answers, *others))
    beside = _milliseconds(each for each in others if _HANG_S <= each.due_at - began < _END_S)
    on_time = not beside or beside["p99"] < _P99_MS
    return {
        "scenario": scenario,
        "cause_after_last_probe_s": cause_s,
        "pulse_ms_before": _milliseconds([each for each in pulses if _WARM_S < each.push.due_s < _HANG_S]),
        "pulse_ms_during": _milliseconds([each for each in pulses if each.push.due_s >= _HANG_S]),
        "other_nodes_ms_before": _milliseconds(
            each for each in others if _WARM_S < each.due_at - began < _HANG_S
        ),
        "other_nodes_ms_during": beside,
        "probe_ms": _milliseconds(probes),
        "refused": refused,
        "page_kb": page_kb,
        "stored_stacks": stored_stacks,
        **usage,
        "met": bool(found) and cause_s <= _WITHIN_S and page_kb < _MOST_KB and on_time and not refused,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=16_384)
    parser.add_argument(
        "--database", choices=DATABASES, help="the default is SQLite, or with workers PostgreSQL"
    )
    parser.add_argument("--workers", action="store_true", help="with Redis and one worker")
    parser.add_argument("--beside", type=int, default=0, metavar="GPUS", help="healthy ones that report too")
    parser.add_argument("--scenario", choices=_CASES, help="the default is each in turn")
    arguments, met = parser.parse_args(), True
    arguments.database = arguments.database or ("PostgreSQL" if arguments.workers else "SQLite")
    if arguments.workers and arguments.database == "SQLite":
        parser.error("workers need PostgreSQL")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for scenario in [arguments.scenario] if arguments.scenario else _CASES:
        print(json.dumps(figures := measure(scenario, _CASES[scenario], arguments)), flush=True)
        met &= figures["met"]
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())

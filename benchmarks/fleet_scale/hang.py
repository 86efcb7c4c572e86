"""A large SIMULATED job that hangs. The real agent's code writes each node's script, before the run."""

import asyncio
import random
import re
import time
import zlib
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import msgspec

from benchmarks.fleet_scale import crowd, load
from benchmarks.fleet_scale.installation import Site
from benchmarks.fleet_scale.load import INTERVAL_S
from wavewatch.agents.backends.simulated.agent import SimulatedAgent
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.agents.backends.simulated.world import Machine
from wavewatch.agents.probe.reading import GAP_S
from wavewatch.agents.watcher import spread_s
from wavewatch.formats.packed_pulse import MEDIA_TYPE
from wavewatch.model.messages import InventoryMessage

_START = 1_800_000_000
_EARLY_S = (1, 7, 31.3)  # after a node sees the hang
# The ticks that the agent plays: two at first, and these after the hang, which include each round of probes.
_PLAYED_S = ((-10, 40), (100, 110), (280, 290))
_STILL = re.compile(rb'("(?:stalled|idle)_s":)([1-9][0-9.]*)')


class _Push(NamedTuple):
    due_s: float
    kind: str
    parts: tuple[bytes, ...]
    later_s: float = 0  # than the pulse that it repeats


class Job:
    def __init__(self, ranks: int, hang_s: float, end_s: float) -> None:
        fleet = build("blocked-loader", ranks, 1, _START + hang_s, shape="h100")
        self.truth, self._names = fleet.truth, [each.name for each in fleet.machines]
        self._inventories, self._scripts = zip(
            *(_script(each, hang_s, end_s) for each in fleet.machines), strict=True
        )

    def enrol(self, site: Site) -> list[str]:
        return [site.add_node(*each) for each in zip(self._names, self._inventories, strict=True)]

    def reporting(self, port: int, tokens: list[str], began: float) -> Any:
        """Its list has an Answer for each pulse, once the block has ended."""
        return crowd.playing(_play, port, list(zip(tokens, self._scripts, strict=True)), began)


def _script(machine: Machine, hang_s: float, end_s: float) -> tuple[InventoryMessage, list[_Push]]:
    agent, chance, pushes = SimulatedAgent(machine), random.Random(machine.name), []
    phase_s, seen_s = chance.uniform(0, INTERVAL_S), hang_s + chance.random()
    seen_s += chance.uniform(0, spread_s(machine.tenants[0].process.world_size))
    ticks = [phase_s + each for each in range(0, int(end_s), INTERVAL_S)]
    early = [seen_s + each for each in _EARLY_S]
    # The server takes two pulses of one millisecond for a repeat, and no agent reads its GPUs that fast.
    ticks = [tick for tick in ticks if all(abs(tick - each) > 0.01 for each in early)]
    for at_s in sorted([*ticks, *early]):
        if at_s > 2 * INTERVAL_S and not any(a <= at_s - hang_s < b for a, b in _PLAYED_S):
            last = next(each for each in reversed(pushes) if each.kind == "pulse" and not each.later_s)
            pushes.append(last._replace(due_s=at_s, later_s=at_s - last.due_s))
            continue
        for kind, message in agent.step(_START + at_s):
            if kind == "inventory":
                inventory = message
            elif kind == "pulse":
                steady, columns = load.opened(msgspec.json.encode(load.like_real(message, chance)))
                pushes.append(_Push(at_s, kind, (zlib.compress(steady), zlib.compress(columns, 1))))
            else:
                pushes.append(_Push(at_s + GAP_S, kind, (msgspec.json.encode(message),)))
    return inventory, sorted(pushes)


def _body(push: _Push, began: float) -> bytes:
    if push.kind != "pulse":
        return push.parts[0]
    steady, columns = push.parts
    if push.later_s and _STILL.search(text := zlib.decompress(steady)):
        steady = zlib.compress(_STILL.sub(lambda m: b"%b%.3f" % (m[1], float(m[2]) + push.later_s), text), 1)
    return load.joined(steady, zlib.decompress(columns), began + push.due_s, push.due_s)


async def _play(
    pipe: Connection, port: int, nodes: list[tuple[str, list[_Push]]], began: float
) -> list[crowd.Answer]:
    told = asyncio.create_task(crowd.until_told(pipe))
    answers: list[crowd.Answer] = []
    await asyncio.gather(
        *(_node(port, token, _until(told, pushes), began, answers) for token, pushes in nodes)
    )
    return answers


def _until(told: asyncio.Task[None], pushes: list[_Push]) -> Iterator[_Push]:
    return (each for each in pushes if not told.done())


async def _node(
    port: int, token: str, pushes: Iterator[_Push], began: float, answers: list[crowd.Answer]
) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for push in pushes:
        await asyncio.sleep(began + push.due_s - time.time())
        body, media = _body(push, began), MEDIA_TYPE if push.kind == "pulse" else "application/json"
        writer.write(crowd.head(push.kind, token, media) % len(body))
        writer.write(body)
        answer = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(answer.partition(b"content-length:")[2].split()[0]))
        due_at, stored = began + push.due_s, answer[9:12] == b"200"
        if push.kind == "pulse":
            answers.append(crowd.Answer(due_at, time.time() - due_at, stored))
        elif not stored:
            raise RuntimeError(f"a {push.kind} is refused: {answer[:12]!r}")
    writer.close()

"""Plays the nodes, in processes of their own: agents that push to wavewatch, and exporters for Prometheus."""

import asyncio
import gc
import multiprocessing
import random
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import uvloop

from benchmarks.fleet_scale.load import INTERVAL_S, Reel, series
from wavewatch.formats.packed_pulse import MEDIA_TYPE
from wavewatch.model.pulse import GAUGES


class Answer(NamedTuple):
    due_at: float
    took_s: float  # from when the pulse was due, so a generator that falls behind hides nothing
    stored: bool


def head(kind: str, token: str, media: str) -> bytes:
    """The agent's own headers, with a place for the length."""
    return (
        f"POST /api/v1/agent/{kind} HTTP/1.1\r\nHost: wavewatch\r\nAccept-Encoding: identity\r\n"
        f"Content-Length: %d\r\nAuthorization: Bearer {token}\r\nContent-Type: {media}\r\n\r\n"
    ).encode()


class _Agent(asyncio.Protocol):
    """One connection that stays open, with the headers and the body sent apart, as the real agent does."""

    def __init__(self, reel: Reel, number: int, token: str, answers: list[Answer]) -> None:
        self._reel, self._number, self._answers = reel, number, answers
        self._headers = head("pulse", token, MEDIA_TYPE)
        self.due_at: float | None = None
        self.timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def schedule(self, due_at: float) -> None:
        self.timer = asyncio.get_running_loop().call_later(due_at - time.time(), self._pulse, due_at)

    def _pulse(self, due_at: float) -> None:
        self.schedule(due_at + INTERVAL_S)
        if self.due_at is not None or self._transport.is_closing():
            self._answers.append(Answer(due_at, INTERVAL_S, stored=False))
            return
        self.due_at, body = due_at, self._reel.packed(self._number, time.time())
        self._transport.write(self._headers % len(body))
        self._transport.write(body)

    def data_received(self, data: bytes) -> None:
        if self.due_at is not None and data.startswith(b"HTTP/1.1 "):
            self._answers.append(Answer(self.due_at, time.time() - self.due_at, data[9:12] == b"200"))
            self.due_at = None


async def _push(pipe: Connection, reel: Reel, port: int, tokens: list[str]) -> list[Answer]:
    loop, answers = asyncio.get_running_loop(), []
    agents = [_Agent(reel, number, token, answers) for number, token in enumerate(tokens)]
    for agent in agents:
        await loop.create_connection(lambda agent=agent: agent, "127.0.0.1", port)
    start = time.time() + 0.2
    for agent in agents:
        agent.schedule(start + random.uniform(0, INTERVAL_S))
    await until_told(pipe)
    for agent in agents:
        agent.timer.cancel()
    deadline = time.monotonic() + INTERVAL_S
    while (waiting := [each.due_at for each in agents if each.due_at]) and time.monotonic() < deadline:
        await asyncio.sleep(0.2)
    return answers + [Answer(due_at, INTERVAL_S, stored=False) for due_at in waiting]


async def _export(
    pipe: Connection, reel: Reel, listener: socket.socket, nodes: int, gauge_count: int
) -> None:
    pages = [" %r\n".join([*series(number, GAUGES[:gauge_count]), ""]) for number in range(nodes)]

    class Exporter(asyncio.Protocol):
        def connection_made(self, transport: Any) -> None:
            self._transport = transport

        def data_received(self, data: bytes) -> None:
            number = int(data.split(b" ", 2)[1][1:])
            every = reel.values(number, time.time())
            wanted = tuple(value for n, value in enumerate(every) if n % len(GAUGES) < gauge_count)
            page = (pages[number] % wanted).encode()
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: %d\r\n\r\n"
            self._transport.write(head % len(page) + page)

    await asyncio.get_running_loop().create_server(Exporter, sock=listener, backlog=4096)
    await until_told(pipe)


async def until_told(pipe: Connection) -> None:
    pipe.send("ready")
    await asyncio.to_thread(pipe.recv)


def _play(part: Callable[..., Any], pipe: Connection, *arguments: Any) -> None:
    gc.disable()  # its pauses would count as the server's
    pipe.send(uvloop.run(part(pipe, *arguments)))


@contextmanager
def playing(part: Callable[..., Any], *arguments: Any) -> Iterator[list[Any]]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_play, args=(part, theirs, *arguments))
    process.start()
    theirs.close()
    results: list[Any] = []
    try:
        ours.recv()
        yield results
        ours.send("stop")
        results += ours.recv() or ()
    finally:
        process.kill()
        process.join()


def agents(reel: Reel, port: int, tokens: list[str]) -> Any:
    """Its list has an Answer for each pulse, once the block has ended."""
    return playing(_push, reel, port, tokens)


def exporters(reel: Reel, listener: socket.socket, nodes: int, gauge_count: int) -> Any:
    """Node N answers at /N, with the first `gauge_count` gauges of each GPU."""
    return playing(_export, reel, listener, nodes, gauge_count)

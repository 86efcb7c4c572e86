"""Times /metrics for a large SIMULATED fleet, beside the first release.

    python -m benchmarks.scrape [--gpus N] [--first-release CHECKOUT] [--databases SQLite PostgreSQL]

Each server runs in its own process, and gets the same messages over HTTP. Every pulse is new at each scrape.
Times are to the last compressed byte. Exits with 1 if the target is missed.
"""

import argparse
import http.client
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import msgspec

from benchmarks.fleet_scale import load, programs
from benchmarks.fleet_scale.installation import DATABASES
from benchmarks.fleet_scale.troubled import lasting

TARGET, ZONES, ROUNDS = 0.25, 10, 3
_NODES_OF_A_TOKEN = 1500  # it may enrol so many in a minute
_HERE = Path(__file__).resolve().parent.parent


class Scrape(NamedTuple):
    took_s: float
    cpu_s: float
    series: int
    sent_mb: float
    rise_mb: float  # of the server's resident memory, at its highest

    def __str__(self) -> str:
        return (
            f"{self.took_s:.2f} s, {self.cpu_s:.2f} s of CPU, {self.series:,} series, "
            f"{self.sent_mb:.1f} MB sent, memory rises by {self.rise_mb:.0f} MB"
        )


class Server:
    def __init__(self, program: programs.Program, fleet_tokens: list[str], nodes: int) -> None:
        self._program, stations = program, load.stations()
        self._tokens = [fleet_tokens[number // _NODES_OF_A_TOKEN] for number in range(nodes)]

        def inventory(number: int) -> bytes:
            message = load.inventory(stations[number % len(stations)], number)
            return msgspec.json.encode(replace(message, labels={"zone": str(number % ZONES)}))

        enrolled = self._post("enrol", lambda n: msgspec.json.encode({"node": load.node_name(n)}), 8)
        self._tokens = [json.loads(each)["token"] for each in enrolled]
        self._post("inventory", inventory, 8)

    def pulse(self, reel: load.Reel) -> None:
        self._post("pulse", lambda number: lasting(reel.body(number, time.time())), 400)

    def _post(self, kind: str, body: Callable[[int], bytes], at_once: int) -> list[bytes]:
        answers = [b""] * len(self._tokens)

        def send(first: int) -> None:
            connection = http.client.HTTPConnection("127.0.0.1", self._program.port, timeout=120)
            for number in range(first, len(answers), at_once):
                headers = {
                    "Authorization": f"Bearer {self._tokens[number]}",
                    "Content-Type": "application/json",
                }
                connection.request("POST", f"/api/v1/agent/{kind}", body(number), headers)
                response = connection.getresponse()
                answers[number] = response.read()
                if response.status >= 300:
                    raise RuntimeError(f"{kind} answers {response.status}: {answers[number][:300]!r}")
            connection.close()

        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(send, range(at_once)))
        return answers

    def scrape(self, query: str = "") -> Scrape:
        program, connection = self._program, http.client.HTTPConnection("127.0.0.1", self._program.port)
        headers = {"Authorization": f"Bearer {program.token}", "Accept-Encoding": "gzip"}
        memory, cpu_s, began = [program.memory_bytes()], program.cpu_s(), time.perf_counter()
        connection.request("GET", f"/metrics?{query}", headers=headers)
        response, pieces, lines = connection.getresponse(), [], 0
        if response.status != 200:
            raise RuntimeError(f"/metrics answers {response.status}")
        while piece := response.read(2**22):
            pieces.append(piece)
            memory.append(program.memory_bytes())
        took_s, cpu_s = time.perf_counter() - began, program.cpu_s() - cpu_s
        for text in map(zlib.decompressobj(31).decompress, pieces):
            lines += text.count(b"\n") - 2 * text.count(b"# HELP ")
        return Scrape(took_s, cpu_s, lines, sum(map(len, pieces)) / 1e6, (max(memory) - memory[0]) / 1e6)


@contextmanager
def serving(checkout: Path, folder: Path, database: str, nodes: int, *options: str) -> Iterator[Server]:
    folder.mkdir()
    with ExitStack() as stack:
        url = stack.enter_context(programs.postgres(folder / "postgres"))[1] if database != "SQLite" else None
        with mock.patch.dict(os.environ, PYTHONPATH=str(checkout), PYTHONDONTWRITEBYTECODE="1"):
            viewer = _token(folder, url, "viewer")
            agents = [_token(folder, url, "agent") for _ in range(0, nodes, _NODES_OF_A_TOKEN)]
            program = stack.enter_context(programs.wavewatch(folder, url, *options))
        program.token = viewer
        yield Server(program, agents, nodes)


def _token(folder: Path, url: str | None, role: str) -> str:
    command = [sys.executable, "-m", "wavewatch", "token", "create", "--role", role, "--data", str(folder)]
    command += ["--database-url", url] if url else []
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.split()[-1]


def measure(folder: Path, database: str, reel: load.Reel, arguments: argparse.Namespace) -> bool:
    checkouts = {"today": _HERE} | (
        {"first release": arguments.first_release} if arguments.first_release else {}
    )
    nodes, options = arguments.gpus // load.GPUS_PER_NODE, ["--dcgm-names"] * arguments.dcgm_names
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(
                serving(path.resolve(), folder / f"{database}-{n}", database, nodes, *options)
            )
            for n, (name, path) in enumerate(checkouts.items())
        }
        times: dict[str, list[float]] = {name: [] for name in servers}
        for number in range(1 + ROUNDS):
            for name, server in servers.items():
                server.pulse(reel)
                scrape = server.scrape()
                print(
                    f"{database}, {name}, {'again' if number else 'the first scrape'}: {scrape}", flush=True
                )
                times[name].append(scrape.took_s)
        for query in ("only=server", "label=zone=0"):
            print(f"{database}, today, {query}: {servers['today'].scrape(query)}", flush=True)
    if not arguments.first_release:
        return True
    ours, theirs = (statistics.median(each[1:]) for each in times.values())
    print(f"{database}: {ours:.2f} s to {theirs:.2f} s, {ours / theirs:.2f} x; the target is {TARGET} x")
    return ours / theirs <= TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpus", type=int, default=100_000)
    parser.add_argument("--first-release", type=Path, metavar="CHECKOUT", help="a checkout of commit 37fb725")
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    parser.add_argument("--dcgm-names", action="store_true")
    arguments = parser.parse_args()
    if arguments.first_release and not (arguments.first_release / "wavewatch" / "__main__.py").is_file():
        parser.error(f"{arguments.first_release} is no checkout of wavewatch")
    reel = load.Reel()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # for PostgreSQL's user
        met = [measure(Path(folder), database, reel, arguments) for database in arguments.databases]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())

"""Times each page with 100,000 GPUs, a hung job of 1,024 ranks and a whole-chip capture.

    python benchmarks/pages.py [--gpus N] [DUMP DUMP]

The fleet is simulated. Two real dumps of one process add their pages. The server runs on SQLite in this
process, and is asked over HTTP. Each page must answer within 200 ms, with at most 300 kB before compression.
CPU is that of the whole process during an answer, which a busy machine changes less than the time.
"""

import argparse
import asyncio
import http.client
import json
import statistics
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import msgspec
import zstandard
from sqlalchemy import insert

from wavewatch.agents.backends.simulated.agent import SimulatedAgent
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.app.access.service import create_token
from wavewatch.app.core.context import Context
from wavewatch.app.core.settings import Settings
from wavewatch.app.ingest.uploads.schemas import Labels
from wavewatch.app.ingest.uploads.service import take_findings
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.app.nodes.pulse_cache import PulseCache
from wavewatch.app.nodes.summaries import summarise
from wavewatch.app.nodes.tables import gpus, nodes
from wavewatch.app.server.serving import listen, make_server
from wavewatch.app.server.web import build_app
from wavewatch.app.work.runner import run_due
from wavewatch.cli.feed import Feed, tick
from wavewatch.formats.packing import pack
from wavewatch.loading.files import load
from wavewatch.model.messages import CaptureMessage

MOST_MS, MOST_KB = 200, 300
HUNG_RANKS, NODES_OF_A_JOB, REPEATS = 1024, 8, 7
FIRST_COPY = 1_000_000
FIRMWARE = {"vbios": "96.00.74.00.01", "gsp": "570.86", "inforom": "G520.0200.00.05"}


class Bench:
    def __init__(self, folder):
        self.now = time.time() // 10 * 10
        self.context = Context(Settings(data=Path(folder)), lambda: self.now)
        with self.context.database.write() as db:
            self.token = create_token(db, self.now, "admin", "admin")
        listener = listen("127.0.0.1", 0)
        server = make_server(build_app(self.context, background=False))
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()
        self.address, self.copies, self.misses = listener.getsockname(), [], 0

    def hang_a_job(self):
        """Through the real agent's code. Gives a healthy node's inventory and pulse, to be copied."""
        fleet = build("parallel-groups", HUNG_RANKS, 1, self.now + 30, shape="h100", consent="auto")
        stations, feed, healthy = [SimulatedAgent(each) for each in fleet.machines], Feed(self.context), {}
        for step in range(10):
            self.now += 10
            messages = tick(stations, self.now, 10)
            if step < 2:
                healthy |= {sent.kind: sent.message for name, sent in messages if name == messages[0][0]}
            replies = feed.deliver(messages)
            run_due(self.context)
            feed.answer(stations, replies)
            run_due(self.context)
        return healthy["inventory"].inventory, healthy["pulse"]

    def copy_nodes(self, count, inventory, message):
        """In bulk, as enrolling each would take minutes."""
        rows = {nodes: [], gpus: [], jobs: [], ranks: []}
        for number in range(count):
            key, job = FIRST_COPY + number, FIRST_COPY + number // NODES_OF_A_JOB
            cards = [replace(gpu, uuid=f"GPU-{key:028x}-{gpu.index:07x}") for gpu in inventory.gpus]
            labels = {"rack": f"r{number // 16:04}", "zone": f"z{number // 2000}"}
            cards = [replace(gpu, serial=f"{key}{gpu.index:06}", firmware=FIRMWARE) for gpu in cards]
            versions = inventory.versions | {"nvidia driver": "570.86" if number % 50 else "550.54"}
            described = {
                "inventory": msgspec.json.encode(replace(inventory, gpus=tuple(cards), versions=versions))
            }
            rows[nodes].append(
                {"id": key, "name": f"gpu-{number:05}", "enrolled_at": self.now, "origin": "simulated"}
                | {"consent": "on-request", "labels": msgspec.json.encode(labels), **described}
            )
            for card in cards:
                facts = {name: getattr(card, name) for name in ("pci_address", "index", "vendor", "model")}
                rows[gpus].append({"node_id": key, "identity": card.uuid, "present": True, **facts})
            whose = {"job": str(job), "job_name": f"train-{job}", "user": f"user{job % 200}"}
            processes = tuple(replace(process, **whose) for process in message.pulse.processes)
            if number % NODES_OF_A_JOB == 0:
                rows[jobs].append(
                    {"id": job, "key": str(job), "name": whose["job_name"], "user": whose["user"]}
                    | {"origin": "simulated", "started_at": self.now}
                )
            for process in processes:
                rows[ranks].append(
                    {"job_id": job, "node_id": key, "process_key": f"{message.boot}/{process.key}"}
                    | {"process": msgspec.json.encode(process), "started_at": self.now}
                )
            own = replace(message, pulse=replace(message.pulse, processes=processes))
            self.copies.append(
                (key, summarise(key, self.now, own, zstandard.compress(msgspec.json.encode(own), 1)))
            )
        with self.context.database.write() as db:
            for table, values in rows.items():
                db.execute(insert(table), values)
        self.renew_pulses()

    def renew_pulses(self):
        self.now += 0.001
        for key, heard in self.copies:
            self.context.instance(PulseCache).put(key, msgspec.structs.replace(heard, at=self.now))

    def get(self, path):
        connection, start = http.client.HTTPConnection(*self.address), time.perf_counter()
        connection.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
        response = connection.getresponse()
        body = response.read()
        milliseconds = 1000 * (time.perf_counter() - start)
        connection.close()
        assert response.status == 200, (path, response.status, body[:300])
        return milliseconds, body

    def api(self, path):
        return json.loads(self.get(f"/api/v1/{path}")[1])

    def measure(self, name, path):
        times, cpu_times, size = [], [], 0
        for _ in range(REPEATS):
            self.renew_pulses()  # so the whole fleet is always being read anew, as in a live one
            cpu_s = time.process_time()
            milliseconds, body = self.get(path)
            cpu_times.append(1000 * (time.process_time() - cpu_s))
            times.append(milliseconds)
            size = max(size, len(body) / 1000)
        median = statistics.median(times)
        missed = median > MOST_MS or size > MOST_KB
        mark = "MISS" if missed else "the slowest misses" if max(times) > MOST_MS else ""
        self.misses += missed
        figures = (times[0], median, max(times), statistics.median(cpu_times), max(cpu_times), size)
        print(f"{name:28}", *(f"{figure:8.0f}" for figure in figures), mark, flush=True)

    def measure_capture(self, name, capture_id):
        home = f"/captures/{capture_id}/dispatches/0"
        self.measure(f"{name}: dispatch", home)  # its first answer unpacks the capture
        self.measure(f"{name}: capture", f"/captures/{capture_id}")
        wave = self.api(f"{home[1:]}/waves")["items"][0]
        self.measure(f"{name}: waves", f"{home}/waves")
        self.measure(f"{name}: workgroup", f"{home}/workgroups/{wave['workgroup_id']}")
        self.measure(f"{name}: wave", f"{home}/workgroups/{wave['workgroup_id']}/waves/{wave['id']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpus", type=int, default=100_000)
    parser.add_argument("dumps", nargs="*", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder)
        bench.copy_nodes(max(arguments.gpus - HUNG_RANKS, 8) // 8, *bench.hang_a_job())
        start, first_ms = time.perf_counter(), bench.get("/")[0]
        while (fleet := bench.api("fleet/map"))["unread_nodes"]:
            time.sleep(1)
        read_s = time.perf_counter() - start
        print(f"First page: {first_ms:.0f} ms. {fleet['gpu_count']:,} GPUs read in {read_s:.0f} s.")
        titles = ("first", "median", "slowest", "CPU", "most CPU", "kB")
        print(f"{'page, in ms':28}", *(f"{title:>8}" for title in titles))
        (incident,) = bench.api("incidents")["items"]
        bench.measure_capture("simulated chip", incident["capture_id"])
        for name, path in {
            "fleet": "/",
            "fleet by a gauge": "/?show=power_watts",
            "fleet grouped by job": "/?group=job",
            "fleet by rack and a gauge": "/?group=label:rack&show=power_watts",
            "fleet filtered by user": "/?user=user7",
            "fleet zoomed in": "/?first=gpu-00000&last=gpu-00127",
            "fleet grouped by driver": "/?group=fact:nvidia+driver",
            "fleet filtered by drift": "/?differs=true",
            "drift": "/changes/drift",
            "coverage": "/coverage",
            "search": "/search?q=train-1001",
            "node": f"/nodes/{incident['node']}",
            "GPU": f"/gpus/{incident['gpu']}",
            "incidents": "/incidents",
            "incident of 1,024 ranks": f"/incidents/{incident['id']}",
            "jobs": "/jobs",
            "job of 1,024 ranks": f"/jobs/{incident['job_id']}",
            "captures": "/captures",
            "events": "/events",
        }.items():
            bench.measure(name, path)
        if arguments.dumps:
            message = CaptureMessage(id="dumps", at=bench.now, boot="", findings=pack(load(arguments.dumps)))
            stored = asyncio.run(take_findings(bench.context, "benchmark", message, Labels()))
            bench.measure_capture("dumps", stored.capture_id)
    print(f"{bench.misses} pages miss, by their median.")
    return int(bench.misses > 0)


if __name__ == "__main__":
    sys.exit(main())

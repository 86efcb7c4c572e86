"""Made-up nodes, whose GPUs do what the test says. The agent's code, HTTP and the server are real."""

import json
import time

from sqlalchemy import select

from wavewatch.agents.hardware import Hardware
from wavewatch.agents.node import Node
from wavewatch.agents.sender import encoded
from wavewatch.app.access.tables import tokens
from wavewatch.formats import packed_pulse
from wavewatch.formats.packing import pack
from wavewatch.model.messages import (
    CaptureMessage,
    EventsMessage,
    InventoryMessage,
    ProbeMessage,
    PulseMessage,
)
from wavewatch.model.probes import JobProbe
from wavewatch.model.processes import Process
from wavewatch.model.pulse import Gauges, GpuReading, GpuUse
from wavewatch.model.topology import Gpu, Inventory

INTERVAL = 10


class ScriptedNode:
    """Slot N is GPU N, with `activity[N]` and with `processes[N]` on it, if that is not None."""

    name, origin = "scripted", "simulated"

    def __init__(self, server, node_name, processes, consent="on-request", labels=None, boot="boot"):
        self.server, self.node_name, self.processes = server, node_name, list(processes)
        self.activity = ["working"] * len(self.processes)
        self.health = {}  # by slot
        self.clock_error = 0
        self.requests = []
        self.silent = False
        self._gpus = tuple(
            Gpu(vendor="nvidia", index=n, pci_address=f"0000:{n + 1:02x}:00.0", uuid=f"GPU-{node_name}-{n}")
            for n in range(len(self.processes))
        )
        self.boot, self.consent, self.labels = boot, consent, labels or {}
        self.missing = set()  # the slots whose GPU the driver does not list
        self.restart_agent()

    def restart_agent(self):
        hardware = Hardware({self.name: lambda: self}, Inventory(origin=self.origin))
        hardware.refresh(30)
        self._node = Node(self.boot, hardware, self)
        self.enrol()
        self.send_inventory()

    def reboot(self):
        self.boot += "+"
        self.processes, self.activity = [None] * len(self.processes), ["idle"] * len(self.processes)
        self.restart_agent()

    def enrol(self):
        """Where the name has a credential, it gets a copy, as a kept or cloned disk would give it."""
        node_id = None
        if context := getattr(self.server, "context", None):  # a server in another process has none
            its = select(tokens.c.node_id).where(tokens.c.kind == "node", tokens.c.name == self.node_name)
            with context.database.read() as db:
                node_id = db.scalar(its)
        if node_id:
            self.token = self.server.token("node", kind="node", node_id=node_id)
            return
        enrolled = self.server.call(
            "POST", "agent/enrol", self.server.token("agent"), json={"node": self.node_name}
        )
        self.token = enrolled.json()["token"]

    def send_inventory(self):
        facts = {"inventory": self._node.hardware.inventory, "consent": self.consent, "labels": self.labels}
        self.push("inventory", InventoryMessage(**self.header(), **facts))

    def inventory(self):
        return Inventory(origin=self.origin, gpus=tuple(g for g in self._gpus if g.index not in self.missing))

    def read(self, gpu, now):
        process = self.processes[gpu.index]
        return [
            GpuReading(
                pci_address=gpu.pci_address,
                activity=self.activity[gpu.index],
                gauges=Gauges(utilization_percent=0 if self.activity[gpu.index] == "idle" else 100),
                uses=(GpuUse(pid=process.pid, memory_bytes=2**30),) if process else (),
                health=self.health.get(gpu.index),
            )
        ]

    def events(self):
        return ()

    def describe(self, pids, now):
        return {process.pid: process for process in self.processes if process}

    def header(self):
        at = self.server.true_time() + self.clock_error
        return {"id": f"m{time.monotonic_ns()}", "at": at, "boot": self.boot, "origin": self.origin}

    def push(self, kind, message):
        body = packed_pulse.pack(encoded(kind, message)) if kind == "pulse" else encoded(kind, message)
        response = self.server.call("POST", f"agent/{kind}", self.token, content=body)
        if response.status_code == 401:  # as the agent does
            self.enrol()
            response = self.server.call("POST", f"agent/{kind}", self.token, content=body)
        assert response.status_code == 200, response.text
        return json.loads(response.content)

    def next_pulse(self):
        return PulseMessage(**self.header(), pulse=self._node.pulse(self.server.true_time(), INTERVAL))

    def pulse(self):
        message = self.next_pulse()
        if not self.silent:
            reply = self.push("pulse", message)
            self.requests = reply["requests"]
            if reply["send_inventory"]:
                self.send_inventory()
            self.report(*self._node.take_events())

    def report(self, *events):
        if events:
            self.push("events", EventsMessage(**self.header(), events=events))

    def send_probe(self, ranks, counts=None):
        self.push("probe", ProbeMessage(**self.header(), probe=JobProbe(ranks=tuple(ranks), counts=counts)))
        self.server.work()

    def answer(self, pid, findings=None, failure=None):
        """Answers the waiting request to capture `pid`."""
        waiting = self.server.call("GET", "agent/requests", self.token).json()["requests"]
        (request,) = [each for each in waiting if each["pid"] == pid]
        outcome = {"findings": pack(findings)} if findings else {"failure": failure}
        self.push("capture", CaptureMessage(**self.header(), request=request["id"], **outcome))
        self.server.work()


def job(size, name="4410", **facts):
    """The ranks of one job. Rank N has pid 100 + N."""
    same = {
        "job": name,
        "job_name": name,
        "world_size": size,
        "workload": f"workload-{name}",
        "start_ticks": 1,
    }
    return [Process(pid=100 + rank, rank=rank, program="python", **same | facts) for rank in range(size)]


def run(server, nodes, seconds):
    """Moves the clock on, with a pulse from each node, and the server's work, at every interval."""
    for _ in range(seconds // INTERVAL):
        server.now += INTERVAL
        for node in nodes:
            node.pulse()
        server.work()

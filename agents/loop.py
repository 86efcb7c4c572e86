"""The agent's loop: a pulse on every tick, and what the server's replies ask for."""

import os
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol, TypedDict

from wavewatch.agents.capture.runner import CaptureRunner, Outcome
from wavewatch.agents.node import Node
from wavewatch.agents.probe.runner import ProbeRunner
from wavewatch.agents.schedulers.runner import ActionRunner
from wavewatch.agents.sender import Sender
from wavewatch.agents.watcher import Watcher
from wavewatch.heap import release_free_memory
from wavewatch.model.actions import CHECK_DRAIN, ActionOutcome, ActionRequest
from wavewatch.model.common import Origin
from wavewatch.model.messages import (
    ActionMessage,
    CaptureMessage,
    EventsMessage,
    InventoryMessage,
    Message,
    ProbeMessage,
    PulseMessage,
    Reply,
)
from wavewatch.model.probes import JobProbe
from wavewatch.model.pulse import CollectorHealth, Pulse
from wavewatch.model.topology import Inventory

_INVENTORY_EVERY_S = 120
_EVENTS_PER_MESSAGE = 500
_PROBE_PAUSES_S = (0, 2, 3, 5)
_LEAST_GAP_S = 0.5  # counters read 0 over a very short interval


class _Header(TypedDict):
    id: str
    at: float
    boot: str
    origin: Origin


class Transport(Protocol):
    def send(self, kind: str, message: Message, keep: bool = True) -> Reply | None: ...


class Reporter:
    """What a node says in one tick, and what it does with the reply. It never sleeps."""

    def __init__(
        self,
        node: Node,
        sender: Transport,
        captures: CaptureRunner,
        interval_s: float,
        labels: Mapping[str, str],
        clock: Callable[[], float] = time.time,
        probes: ProbeRunner | None = None,
        actions: ActionRunner | None = None,
    ) -> None:
        self._node, self._sender, self._captures, self._clock = node, sender, captures, clock
        self.interval_s, self._labels = interval_s, dict(labels)
        self._sent_inventory: Inventory | None = None
        self._compared_inventory: Inventory | None = None
        self._pulse, self._now = Pulse(interval_s=interval_s), 0.0
        self._probes, self._actions = probes or ProbeRunner("never"), actions or ActionRunner()

    def report(self, now: float, *health: CollectorHealth) -> Reply | None:
        pulse = self._node.pulse(now, self.interval_s, self._captures.take_disturbed())
        self._pulse = replace(pulse, collectors=(*pulse.collectors, *health))
        self._send_inventory()
        reply = self._sender.send("pulse", PulseMessage(**self._header(), pulse=self._pulse, uptime_s=now))
        events = self._node.take_events()
        for start in range(0, len(events), _EVENTS_PER_MESSAGE):
            batch = events[start : start + _EVENTS_PER_MESSAGE]
            self._sender.send("events", EventsMessage(**self._header(), events=batch))
        self._now = now
        self._probes.after_pulse(self._pulse, now, self._send_probe)
        self.obey(reply)
        return reply

    def _send_inventory(self) -> None:
        inventory = self._node.hardware.inventory
        if inventory is self._compared_inventory and self._sent_inventory:
            return
        self._compared_inventory = inventory
        # The clocks differ in every inventory, and are no change.
        plain = replace(inventory, gpus=tuple(replace(gpu, clock=None) for gpu in inventory.gpus))
        if plain != self._sent_inventory:
            consent = self._captures.policy.consent
            message = InventoryMessage(
                **self._header(),
                inventory=inventory,
                consent=consent,
                labels=self._labels,
                probe_consent=self._probes.consent,
                action_consent=self._actions.consent,
            )
            self._sent_inventory = plain if self._sender.send("inventory", message, keep=False) else None

    def obey(self, reply: Reply | None) -> None:
        if reply is None:
            return
        if reply.send_inventory:
            self._sent_inventory = None
        for request in reply.requests:
            self._captures.accept(request, self._pulse, self._node.hardware.owners, self._send_capture)
        for asked in reply.probes:
            self._probes.accept(asked, self._pulse, self._now, self._send_probe)
        self._actions.accept(
            reply.actions, self._pulse, self._node.hardware.inventory.origin, self._send_action
        )

    def _send_action(self, request: ActionRequest, outcome: ActionOutcome, detail: str) -> Reply | None:
        """Only a result is spooled: the rest is about the present."""
        checked = request.kind == CHECK_DRAIN
        message = ActionMessage(
            **self._header(),
            request=request.id,
            attempt=request.attempt,
            outcome=outcome,
            detail=detail,
            checked=checked,
        )
        return self._sender.send("action", message, keep=outcome != "started" and not checked)

    def _send_probe(self, probe: JobProbe, request: str | None) -> None:
        """It is never spooled, since the server takes it for the present. This has a thread of its own."""
        message = ProbeMessage(**self._header(), probe=probe, request=request)
        for pause_s in _PROBE_PAUSES_S:
            time.sleep(pause_s)
            if self._sender.send("probe", message, keep=False):
                return

    def _send_capture(self, outcome: Outcome) -> None:
        self._sender.send("capture", CaptureMessage(**self._header(), **outcome))

    def _header(self) -> _Header:
        origin = self._node.hardware.inventory.origin
        return _Header(id=os.urandom(12).hex(), at=self._clock(), boot=self._node.boot, origin=origin)


class Agent(Reporter):
    def __init__(
        self,
        node: Node,
        sender: Sender,
        captures: CaptureRunner,
        interval_s: float,
        labels: Mapping[str, str],
        clock: Callable[[], float] = time.time,
        probes: ProbeRunner | None = None,
        actions: ActionRunner | None = None,
    ) -> None:
        super().__init__(node, sender, captures, interval_s, labels, clock, probes, actions)
        self._real_sender, self._wake = sender, threading.Event()
        self._watcher = Watcher(node.hardware, self._wake)

    def run(self, stop: threading.Event) -> None:
        tick = refreshed = time.monotonic()
        # The first pulse goes at once. The second takes a random phase, since a fleet often starts together.
        shift_s = random.uniform(-0.5, 0.5) * self.interval_s
        threading.Thread(target=self._wake_on, args=(stop,), daemon=True).start()
        while not stop.is_set():
            self._pulse_at(tick, stop)
            release_free_memory()  # at a first start, compiling the modules leaves 12 MiB
            tick, shift_s = tick + shift_s, 0
            # Ticks are fixed, so that three intervals are 30 s and not 29.99 s.
            tick += self.interval_s * (1 + max(time.monotonic() - tick, 0) // self.interval_s)
            self._real_sender.send_backlog(tick - self.interval_s / 2)
            if tick - refreshed >= _INVENTORY_EVERY_S or not self._node.hardware.inventory.gpus:
                refreshed = tick
                self._node.hardware.refresh(wait_s=min(1, self.interval_s / 10))
            while not stop.is_set() and self._wake.wait(tick - time.monotonic()):
                stop.wait(self._now + _LEAST_GAP_S - time.monotonic())
                self._wake.clear()
                if tick - time.monotonic() > _LEAST_GAP_S and not stop.is_set():
                    self._pulse_at(time.monotonic(), stop)
        self._captures.finish()
        self._actions.finish()

    def _wake_on(self, stop: threading.Event) -> None:
        stop.wait()
        self._wake.set()

    def _pulse_at(self, now: float, stop: threading.Event) -> None:
        reply = self.step(now)
        self._watcher.follow(self._pulse)
        if reply and reply.ask_again_s is not None and not reply.requests:
            self._ask_again(stop, min(max(reply.ask_again_s, 0.1), self.interval_s / 3))

    def step(self, now: float) -> Reply | None:
        return self.report(now, self._real_sender.spool.health())

    def _ask_again(self, stop: threading.Event, wait_s: float) -> None:
        if not stop.wait(wait_s):
            self.obey(self._real_sender.ask_for_requests())

"""Reads a cheap gauge of each working GPU once a second, and asks for early pulses when one goes quiet."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from wavewatch.agents.hardware import Hardware
from wavewatch.model.pulse import Pulse
from wavewatch.model.topology import Gpu

_LOOK_EVERY_S = 1.0
# Seconds after a GPU is first seen quiet. The first pulse ends the counters' interval that still has work in
# it, so the second shows a stall of 6 s, which is probed, and the third one of 30 s, which is an incident.
_PULSES_AT_S = (1.0, 7.0, 31.3)
_FIRST_PULSES_A_MINUTE = 4  # a job can pause at every step
_MOST_RANKS_AT_ONCE, _RANKS_A_SECOND, _LONGEST_SPREAD_S = 1024, 2000, 8
_Look = Callable[[Gpu], bool | None]


def spread_s(world_size: int) -> float:
    """All nodes of a job see it stall in one second, which is too short for a large job's pulses."""
    return min(world_size / _RANKS_A_SECOND, _LONGEST_SPREAD_S) if world_size > _MOST_RANKS_AT_ONCE else 0


class Watcher:
    """It has a thread of its own, so a driver that hangs costs only the early pulses."""

    def __init__(self, hardware: Hardware, wake: threading.Event) -> None:
        self._hardware, self._wake = hardware, wake
        self._watched: list[tuple[Gpu, _Look]] = []
        self._spread_s = 0.0
        self._needed = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, pulse: Pulse) -> None:
        worked = {each.pid for each in pulse.processes if each.seen_working}
        addresses = {
            reading.pci_address
            for reading in pulse.gpus
            if any(
                use.pid in worked and max(use.stalled_s, use.idle_s) < _PULSES_AT_S[-1]
                for use in reading.uses
            )
        }
        self._spread_s = spread_s(max((each.world_size or 1 for each in pulse.processes), default=1))
        looks = ((gpu, self._hardware.owners[gpu.pci_address]) for gpu in self._hardware.inventory.gpus)
        self._watched = [
            (gpu, look)
            for gpu, owner in looks
            if gpu.pci_address in addresses and (look := getattr(owner, "is_quiet", None))
        ]
        (self._needed.set if self._watched else self._needed.clear)()
        if self._watched and self._thread is None:
            self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        quiet_since: dict[str, float] = {}
        waiting: list[float] = []  # the times of the pulses still to come
        first_pulses, causes = deque([float("-inf")] * _FIRST_PULSES_A_MINUTE), set[str]()
        while self._needed.wait():
            time.sleep(max(min([_LOOK_EVERY_S, *(at - time.monotonic() for at in waiting[:1])]), 0))
            now, quiet = time.monotonic(), self._quiet()
            quiet_since = {address: quiet_since.get(address, now) for address in quiet}
            if not causes & quiet:
                waiting, causes = [], set()
            fresh = {address for address, since in quiet_since.items() if since == now}
            if fresh and not waiting:
                start = now + random.uniform(0, self._spread_s)
                causes, waiting = fresh, [start + after_s for after_s in _PULSES_AT_S]
            if waiting and now >= waiting[0]:
                first = len(waiting) == len(_PULSES_AT_S)
                waiting.pop(0)
                if first and now - first_pulses[0] < 60:
                    continue
                if first:
                    first_pulses.popleft()
                    first_pulses.append(now)
                self._wake.set()

    def _quiet(self) -> set[str]:
        found = set()
        for gpu, look in self._watched:
            with suppress(Exception):  # the next pulse reports what is wrong with the driver
                found |= {gpu.pci_address} if look(gpu) else set()
        return found

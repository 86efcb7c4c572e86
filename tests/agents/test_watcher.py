"""Early pulses, on a clock that only the watcher's own sleeping moves."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from wavewatch.agents import watcher
from wavewatch.model.processes import Process
from wavewatch.model.pulse import GpuReading, GpuUse, Pulse
from wavewatch.model.topology import Gpu

pytestmark = pytest.mark.synthetic
GPU = Gpu(vendor="nvidia", index=0, pci_address="0000:01:00.0")


def pulse(seen_working=True, stalled_s=0, world_size=None):
    reading = GpuReading(pci_address=GPU.pci_address, uses=(GpuUse(pid=7, stalled_s=stalled_s),))
    return Pulse(
        interval_s=10,
        gpus=(reading,),
        processes=(Process(pid=7, seen_working=seen_working, world_size=world_size),),
    )


def early_pulses(monkeypatch, is_quiet, latest=None, seconds=100):
    clock, woken = SimpleNamespace(now=0.0), []
    time = SimpleNamespace(monotonic=lambda: clock.now, sleep=lambda s: setattr(clock, "now", clock.now + s))
    monkeypatch.setattr(watcher, "time", time)
    backend = SimpleNamespace(is_quiet=lambda _gpu: is_quiet(clock.now))
    hardware = Mock(owners={GPU.pci_address: backend}, inventory=Mock(gpus=[GPU]))
    watching = watcher.Watcher(hardware, Mock(set=lambda: woken.append(clock.now)))
    watching._needed = Mock(wait=lambda: clock.now < seconds)
    watching.follow(latest or pulse())
    if watching._thread:
        watching._thread.join()
    return woken


def test_a_gpu_that_goes_quiet_gets_three_early_pulses(monkeypatch):
    assert early_pulses(monkeypatch, lambda now: now >= 10) == pytest.approx([11, 17, 41.3])


@pytest.mark.parametrize(("world_size", "delay_s"), [(1024, 0), (8000, 4), (16_000, 8), (10**6, 8)])
def test_the_nodes_of_a_large_job_take_turns(monkeypatch, world_size, delay_s):
    monkeypatch.setattr(watcher.random, "uniform", max)
    woken = early_pulses(monkeypatch, lambda now: now >= 10, pulse(world_size=world_size))
    assert woken == pytest.approx([at + delay_s for at in (11, 17, 41.3)])


def test_they_end_when_it_works_again(monkeypatch):
    assert early_pulses(monkeypatch, lambda now: 10 <= now < 15) == [11]


def test_a_short_pause_just_before_a_hang_does_not_delay_it(monkeypatch):
    woken = early_pulses(monkeypatch, lambda now: 3 <= now < 6 or now >= 10)
    assert woken == pytest.approx([4, 11, 17, 41.3])


def test_a_job_that_pauses_at_every_step_costs_few_pulses(monkeypatch):
    assert len(early_pulses(monkeypatch, lambda now: now % 4 < 3)) == 8


@pytest.mark.parametrize("latest", [pulse(seen_working=False), pulse(stalled_s=40)])
def test_a_gpu_at_rest_or_long_stalled_is_not_looked_at(monkeypatch, latest):
    looks = []
    assert (early_pulses(monkeypatch, looks.append, latest), looks) == ([], [])


def test_a_driver_that_fails_asks_for_nothing(monkeypatch):
    assert early_pulses(monkeypatch, lambda _now: 1 / 0) == []

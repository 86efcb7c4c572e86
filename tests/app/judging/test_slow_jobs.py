"""Simulated jobs that slow down, through the real agent and server."""

from dataclasses import replace

import pytest

from benchmarks.slow_jobs import TUNED
from tests.simulation import Simulation
from tests.timelines import named, pages, the
from wavewatch.agents.backends.simulated import kernels
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.agents.backends.simulated.scenarios import SCENARIOS, hot_gpu, slowed
from wavewatch.agents.backends.simulated.world import WORKING, HardwareFault, RankState
from wavewatch.app.jobs import sizes
from wavewatch.app.judging import child_process, job_assessment, slow_jobs

pytestmark = pytest.mark.synthetic
LEARNS_S = 200


@pytest.fixture
def slowing(monkeypatch):
    def start(server, scenario, ranks=4, probes="auto", shape="h100", faults=()):
        """Its timeline begins at the server's present time."""
        later = replace(
            scenario, timeline=lambda setup, rank, at: scenario.timeline(setup, rank, at - LEARNS_S)
        )
        monkeypatch.setitem(SCENARIOS, "slowing", later)
        fleet = build("slowing", ranks, 4, server.now, shape=shape, consent="on-request")
        fleet = replace(
            fleet, machines=tuple(replace(each, probes=probes, faults=faults) for each in fleet.machines)
        )
        simulation = Simulation(server, fleet, interval_s=20)
        simulation.run(LEARNS_S)
        return simulation

    return start


def hot_until(until_s, then):
    def timeline(setup, rank, at):
        return WORKING if at < 0 else hot_gpu(setup, rank, at) if at < until_s else then

    return slowed(timeline, "gpu-throttled")


def test_a_throttled_gpu_is_named_in_a_warning_with_its_cost(plain, receiver, slowing):
    simulation = slowing(plain, hot_until(240, WORKING))
    simulation.run(180)
    incident, truth, job = simulation.incident(), simulation.truth, plain.get("jobs/1")
    assert (named(incident), incident["node"]) == (("gpu-throttled", [truth.rank]), truth.node)
    assert (incident["verdict"], incident["severity"], job["pace"]["state"]) == ("slow", "warning", "slow")
    clocks = job["gauges"][0]
    true_pace = clocks["lowest"]["value"] / clocks["median"]
    assert clocks["lowest"]["rank"] == truth.rank
    assert job["pace"]["percent"] == pytest.approx(100 * true_pace, abs=5)
    assert plain.call("POST", f"incidents/{incident['id']}/meant-to-wait").status_code == 409
    assert "has a throttled GPU" in plain.call("GET", f"incidents/{incident['id']}/report").text

    simulation.run(120)
    incident, lost = simulation.incident(), 4 * 240 * (1 - true_pace) / 3600
    assert (incident["resolution"], receiver.messages) == ("recovered", [])
    assert incident["gpu_hours_lost"] == pytest.approx(lost, rel=0.3)
    assert plain.get("jobs/1")["gpu_hours"]["slow"] == pytest.approx(lost, rel=0.3)
    assert [each["gpu_hours"] for each in plain.items("reports/lost-gpu-hours")] == [
        incident["gpu_hours_lost"]
    ]


def test_a_slow_host_is_named_with_its_line(server, slowing):
    simulation = slowing(server, TUNED["slow host"], 3, shape="mi300x")
    simulation.run(180)
    incident = simulation.incident()
    assert (named(incident), incident["cause"]["line"]) == (("host-busy", [simulation.truth.rank]), 52)


def test_a_stages_own_line_is_not_taken_for_the_slow_one(plain, slowing):
    simulation = slowing(plain, TUNED["slow host in a pipeline"], 12)
    simulation.run(160)
    (suspect,), place = simulation.incident()["cause"]["suspects"], simulation.incident()["cause"]["line"]
    assert simulation.truth.rank in (0, 1, 2, 9, 10, 11), "these stages have a line of their own"
    assert (suspect["rank"], place) == (simulation.truth.rank, 52)


def test_no_stack_is_sampled_without_consent(plain, slowing):
    simulation = slowing(plain, TUNED["slow host"], probes="on-request")
    simulation.run(180)
    assert named(simulation.incident()) == ("unknown", [])
    assert "--probe auto" in simulation.incident()["evidence"][-1]


@pytest.mark.parametrize(("before_s", "expected"), [(0, ("network", [2])), (LEARNS_S, ("unknown", []))])
def test_a_link_is_named_if_it_degraded_as_the_job_slowed(plain, slowing, before_s, expected):
    fault = HardwareFault("pcie-narrow", 2, plain.now + LEARNS_S - before_s)
    simulation = slowing(plain, TUNED["evaluation in a pipeline, same mix"], faults=(fault,))
    simulation.run(160)
    assert named(the(plain)) == expected


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("evaluation", []),
        ("power cap on all", ["gpu-throttled"]),
        ("slow storage, one warm GPU", ["unknown"]),
        ("slow storage, rank 0 logs", ["unknown"]),
    ],
)
def test_a_look_alike_names_nobody(plain, slowing, name, causes):
    simulation = slowing(plain, TUNED[name])
    simulation.run(180)
    assert [(named(each), each["node"]) for each in simulation.incidents()] == [
        ((c, []), None) for c in causes
    ]


def test_a_large_slow_job_is_judged_in_a_child_process(plain, slowing, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_RANKS_OF_SMALL", 2)
    monkeypatch.setattr(child_process, "IDLE_S", 5)
    monkeypatch.setattr(slow_jobs, "gather", None)
    plain.context.takes_pulses = True
    simulation = slowing(plain, hot_until(240, WORKING))
    simulation.run(180)
    assert named(simulation.incident()) == ("gpu-throttled", [simulation.truth.rank])


def test_a_healthy_job_is_never_judged(plain, slowing, monkeypatch):
    for module in (job_assessment, slow_jobs):
        monkeypatch.setattr(module, "gather", None)
    slowing(plain, TUNED["uneven pipeline"]).run(100)
    assert plain.get("jobs/1")["pace"]["percent"] == pytest.approx(100, abs=5)


def test_a_slow_job_that_hangs_alerts_after_five_minutes(plain, receiver, slowing):
    simulation = slowing(plain, hot_until(200, RankState(kernels.ALL_REDUCE)))
    simulation.run(200 + 280)
    assert pages(receiver) == []
    simulation.run(40)
    (alert,) = pages(receiver)
    assert (alert["verdict"], plain.get("jobs/1")["incident"]) == ("suspected", alert["id"])
    assert {each["verdict"] for each in simulation.incidents()} == {"slow", "suspected"}


def test_a_job_that_ends_while_slow_did_not_hang(plain, receiver, slowing):
    simulation = slowing(plain, TUNED["hot GPU"])
    simulation.run(160)
    (machine,) = simulation.fleet.machines
    Simulation(plain, replace(simulation.fleet, machines=(replace(machine, tenants=()),)), 20).run(40)
    assert (simulation.incident()["state"], receiver.messages) == ("resolved", [])
    job = plain.get("jobs/1")
    assert job["pace"] is None and job["ending"]["kind"] != "hung" and job["gpu_hours"]["slow"] > 0

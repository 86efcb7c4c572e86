"""Each row of the paging table, on a clock that the test moves."""

from dataclasses import replace

import pytest

from tests.looks import findings
from tests.scripted import ScriptedNode, job, run
from tests.timelines import leap
from wavewatch.model.events import Event

pytestmark = pytest.mark.synthetic


def hang(server, activity, consent="on-request", **facts):
    """A job works for 20 s, then does as `activity` says for 30 s."""
    node = ScriptedNode(server, "gpu-07", job(len(activity), **facts), consent)
    run(server, [node], 20)
    node.activity = list(activity)
    run(server, [node], 30)
    return node


def statuses(receiver):
    return [message["status"] for message in receiver.messages]


def the_incident(server):
    (incident,) = server.items("incidents")
    return incident


def test_a_stall_opens_an_incident_at_30_s_and_pages_at_5_minutes(server, receiver):
    node = ScriptedNode(server, "gpu-07", job(4))
    run(server, [node], 20)
    node.activity = ["stalled", "stalled", "idle", "stalled"]
    run(server, [node], 20)
    assert server.items("incidents") == []

    run(server, [node], 10)
    incident = the_incident(server)
    assert (incident["state"], incident["verdict"], incident["severity"]) == ("open", "suspected", "warning")
    assert incident["summary"] == (
        "Job 4410 has been stalled for 30 s. 3 ranks spin on the GPU; rank 2 (gpu-07, GPU 2) runs no kernel."
    )
    leap(server, [node], 260)
    assert receiver.messages == []

    run(server, [node], 30)
    (message,) = receiver.messages
    assert message["status"] == "firing"
    assert message["url"] == f"{server.url}/incidents/{incident['id']}"
    assert message["incident"]["suspect"]["rank"] == 2
    assert message["incident"]["paged_at"] - message["incident"]["since"] == 300
    assert server.items("captures") == []

    node.activity = ["working"] * 4
    run(server, [node], 10)
    assert (the_incident(server)["state"], the_incident(server)["resolution"]) == ("resolved", "went-on")
    assert statuses(receiver) == ["firing", "resolved"]


@pytest.mark.parametrize("verdict", ["stuck", "faulted"])
def test_a_stuck_or_faulted_wave_pages_at_once(server, receiver, verdict):
    node = hang(server, ["stalled"] * 2, "auto")
    node.answer(100, findings("waiting"))
    assert receiver.messages == []
    node.answer(101, findings(verdict))

    incident = the_incident(server)
    assert (incident["verdict"], incident["suspect"]["rank"]) == (verdict, 1)
    assert "On rank 1 (gpu-07, GPU 1), wave 1 of workgroup (3,0,0)" in incident["summary"]
    assert statuses(receiver) == ["firing"]


@pytest.mark.parametrize("verdict", ["waiting", "polling"])
def test_waiting_and_polling_page_after_5_minutes_and_are_captured_once(server, receiver, verdict):
    node = hang(server, ["stalled"], "auto")
    node.answer(100, findings(verdict))
    leap(server, [node], 260)
    assert (the_incident(server)["verdict"], statuses(receiver)) == (verdict, [])
    run(server, [node], 10)
    assert statuses(receiver) == ["firing"]
    assert len(server.items("captures")) == 1


@pytest.mark.parametrize("verdict", ["working", "clear"])
def test_a_capture_that_shows_work_resolves_and_keeps_the_counters_quiet(server, receiver, verdict):
    node = hang(server, ["stalled"], "auto")
    node.answer(100, findings(verdict))
    leap(server, [node], 600)
    assert the_incident(server)["resolution"] == "cleared"
    assert (len(server.items("captures")), receiver.messages) == (1, [])

    leap(server, [node], 1240)
    assert len(server.items("incidents", state="open")) == 1
    assert receiver.messages == []


def test_an_idle_job_opens_at_5_minutes_and_pages_at_15(server, receiver):
    node = hang(server, ["idle"] * 2)
    leap(server, [node], 260)
    assert server.items("incidents") == []
    run(server, [node], 10)
    leap(server, [node], 590)
    assert (the_incident(server)["verdict"], statuses(receiver)) == ("idle", [])
    run(server, [node], 10)
    assert statuses(receiver) == ["firing"]


def test_a_checkpoint_holds_the_page_for_30_minutes_at_most(server, receiver):
    node = hang(server, ["idle", "stalled"])
    node.processes[0] = replace(node.processes[0], io_bytes_per_s=4e8)
    leap(server, [node], 1760)
    assert "checkpoint" in the_incident(server)["held"]
    assert receiver.messages == []
    run(server, [node], 10)
    assert statuses(receiver) == ["firing"]


def test_a_waiting_service_never_pages_and_is_never_captured(server, receiver):
    node = hang(server, ["idle", "stalled"], "auto", profile="service")
    leap(server, [node], 1200)
    assert "service" in the_incident(server)["held"]
    assert (receiver.messages, server.items("captures")) == ([], [])


def test_a_pause_that_ended_well_before_is_held_until_it_is_longer(server, receiver):
    node = hang(server, ["stalled"])
    leap(server, [node], 360)
    node.activity = ["working"]
    run(server, [node], 10)
    node.activity = ["stalled"]
    leap(server, [node], 400)
    assert "went on" in server.items("incidents", state="open")[0]["held"]
    assert statuses(receiver) == ["firing", "resolved"]
    leap(server, [node], 100)
    assert statuses(receiver) == ["firing", "resolved", "firing"]


def test_a_job_that_ends_while_stalled_pages_when_that_repeats(server, receiver):
    node = hang(server, ["stalled"])
    node.processes = [None]
    run(server, [node], 10)
    assert (the_incident(server)["resolution"], statuses(receiver)) == ("ended-while-stalled", [])

    node.processes, node.activity = job(1, start_ticks=2), ["working"]
    run(server, [node], 20)
    node.activity = ["stalled"]
    run(server, [node], 30)
    node.processes = [None]
    run(server, [node], 10)
    assert statuses(receiver) == ["firing", "resolved"]


def test_a_lost_gpu_pages_once_with_its_driver_event_and_its_job(server, receiver):
    node = hang(server, ["stalled", "lost"])
    node.report(
        Event(kind="xid", code=79, severity="critical", meaning="Off the bus", pci_address="0000:02:00.0")
    )
    leap(server, [node], 400)
    (message,) = receiver.messages
    assert (message["incident"]["verdict"], message["incident"]["gpu"]) == ("lost", "GPU-gpu-07-1")
    (of_job,) = [each for each in server.items("incidents") if each["kind"] == "job"]
    assert of_job["suspect"]["rank"] == 1


def test_a_driver_warning_pages_nobody_and_expires(server, receiver):
    node = hang(server, ["working"])
    node.report(
        Event(kind="xid", code=31, severity="warning", meaning="A bad address", pci_address="0000:01:00.0")
    )
    run(server, [node], 10)
    assert the_incident(server)["verdict"] == "driver-warning"
    leap(server, [node], 900)
    assert (the_incident(server)["resolution"], receiver.messages) == ("expired", [])

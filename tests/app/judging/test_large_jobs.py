"""Large jobs are judged seldom and in a child process. Here a job of three ranks counts as large."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import event

from tests.app.judging.test_probed_causes import probe
from tests.past import PastNode, arrival, card
from tests.scripted import ScriptedNode, job
from tests.serving import eventually
from tests.timelines import incidents, named, ok, pages, set_all, spread, the, xid
from wavewatch.agents.backends.simulated import hosts
from wavewatch.app.ingest.pulses import Intake
from wavewatch.app.jobs import sizes
from wavewatch.app.judging import child_process, job_assessment
from wavewatch.app.judging.child_process import ChildProcess

pytestmark = pytest.mark.synthetic


@pytest.fixture(autouse=True)
def _three_is_large(monkeypatch):
    monkeypatch.setattr(sizes, "MOST_RANKS_OF_SMALL", 2)


@pytest.fixture
def judgings(monkeypatch):
    """The times of those in this process."""
    times, gather = [], job_assessment.gather

    def counted(context, *rest):
        times.append(context.now())
        return gather(context, *rest)

    monkeypatch.setattr(job_assessment, "gather", counted)
    return times


def wait(server, nodes, seconds, step_s=2):
    """Like `run`, with the server's work between the pulses too."""
    for _ in range(seconds // step_s):
        server.now += step_s
        for node in nodes if server.now % 10 == 0 else ():
            node.pulse()
        server.work()


def hung(server, ranks=(2, 2), **facts):
    """Its incident has just opened."""
    nodes = spread(server, ranks, **facts)
    set_all(nodes, "stalled")
    wait(server, nodes, 32)
    return nodes


def test_a_hang_that_does_not_change_is_judged_seldom_and_alerts_on_time(plain, receiver, judgings):
    nodes = hung(plain)
    assert the(plain)["verdict"] == "suspected"
    wait(plain, nodes, 266)
    assert pages(receiver) == []
    wait(plain, nodes, 8)
    assert len(pages(receiver)) == 1
    assert len(judgings) <= 12  # a small job's hang takes over 60


def test_a_round_of_probes_is_judged_once_and_a_second_after_its_last(plain, judgings):
    nodes = spread(plain, (1, 1, 1, 1))
    set_all(nodes[:3], "stalled")
    set_all(nodes[3:], "idle")
    wait(plain, nodes, 32)
    judgings.clear()
    for node, state in zip(nodes, [hosts.WAITING] * 3 + [hosts.LOCKED], strict=True):
        plain.now += 0.5
        probe(node, [state])
    wait(plain, nodes, 1, step_s=1)
    assert (judgings, named(the(plain))) == ([plain.now], ("lock", [3]))


def test_probes_that_never_stop_do_not_put_judging_off(plain, judgings):
    nodes = hung(plain)
    judgings.clear()
    for _ in range(26):
        plain.now += 0.5
        probe(nodes[0], [hosts.WAITING] * 2)
    assert len(judgings) == 1


@pytest.mark.parametrize(("ends", "resolution"), [(False, "went-on"), (True, "ended-while-stalled")])
def test_the_end_of_a_hang_shows_soon_after_its_pulses(server, ends, resolution):
    nodes = hung(server)
    set_all(nodes, "idle" if ends else "working")
    for node in nodes if ends else ():
        node.processes = [None, None]
    wait(server, nodes, 14)
    assert the(server)["resolution"] == resolution


def test_a_new_silence_and_a_new_event_each_have_it_judged(plain, judgings):
    nodes = hung(plain)
    ok(
        plain.call(
            "POST", "silences", json={"match": {"job": "4410"}, "comment": "a test", "duration_s": 600}
        )
    )
    wait(plain, nodes, 6)
    assert "a test" in the(plain)["held"]
    nodes[1].report(xid(79, "critical", 1, at=plain.now - 40))
    wait(plain, nodes, 6)
    assert the(plain)["suspect"]["rank"] == 3


def test_an_ignored_job_is_not_judged_at_every_pulse(plain, judgings):
    nodes = hung(plain)
    ok(plain.call("POST", f"incidents/{the(plain)['id']}/meant-to-wait", json={}))
    wait(plain, nodes, 40)
    judgings.clear()
    wait(plain, nodes, 60)
    assert (len(judgings) <= 3, incidents(plain, state="open")) == (True, [])


def test_a_large_jobs_capture_requests_come_with_pulses_and_no_node_polls(server):
    nodes, small = spread(server, (2, 2), "auto"), ScriptedNode(server, "other", job(2, "small"), "auto")
    small.pulse()
    set_all([*nodes, small], "stalled")
    wait(server, [*nodes, small], 28)
    server.now += 2
    assert [each.push("pulse", each.next_pulse())["ask_again_s"] for each in (*nodes, small)] == [
        None,
        None,
        1,
    ]
    wait(server, nodes, 10)
    assert [len(node.requests) for node in nodes] == [2, 2]


def test_nodes_that_start_and_end_a_job_together_share_their_statements(server):
    nodes, intake, statements = [PastNode(server, f"gpu-{n}") for n in range(4)], Intake(server.context), []
    event.listen(
        server.context.database.engine, "before_cursor_execute", lambda *sql: statements.append(sql[2])
    )

    def about_ranks(processes):
        statements.clear()
        server.now += 10
        intake.store(
            [
                arrival(
                    node.id, server.now - n / 4, card(), received_at=server.now, processes=processes[n::4]
                )
                for n, node in enumerate(nodes)
            ]
        )
        return sum("ranks" in each for each in statements)

    assert about_ranks(job(16)) == 2
    assert server.get("jobs/1")["rank_count"] == 16
    assert about_ranks([]) == 4
    assert server.get("jobs/1")["ended_at"] == server.now


def pid_and_time(context):
    return os.getpid(), context.now()


def die_in_a_child(context, parent):
    if os.getpid() != parent:
        os._exit(9)
    return "in the server"


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


def test_a_server_judges_in_a_child_and_gets_the_same_cause(server, judgings, monkeypatch):
    monkeypatch.setattr(child_process, "IDLE_S", 5)
    server.context.takes_pulses = True
    nodes = spread(server, (2, 2))
    nodes[0].activity, nodes[1].activity = ["stalled", "stalled"], ["stalled", "idle"]
    wait(server, nodes, 20)
    probe(nodes[0], [hosts.WAITING] * 2)
    probe(nodes[1], [hosts.WAITING, hosts.LOCKED])
    wait(server, nodes, 14)
    assert (named(the(server)), judgings) == (("lock", [3]), [])
    assert len(server.get(f"incidents/{the(server)['id']}")["ranks"]) == 4


def test_a_server_with_small_jobs_starts_no_child(plain, judgings, monkeypatch):
    plain.context.takes_pulses = True
    monkeypatch.setattr(subprocess, "Popen", None)
    hung(plain, (1, 1))
    assert judgings and the(plain)["verdict"] == "suspected"


def test_a_child_that_dies_loses_no_work_and_one_that_is_idle_ends(plain, monkeypatch, caplog):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))  # for this module's functions
    monkeypatch.setattr(child_process, "IDLE_S", 0.2)
    plain.context.takes_pulses, child = True, ChildProcess(plain.context)
    assert child.call(die_in_a_child, os.getpid()) == "in the server"
    assert "The child process has failed" in caplog.text
    pid, now = child.call(pid_and_time)
    assert (pid != os.getpid(), now) == (True, plain.now)
    eventually(lambda: not is_alive(pid))

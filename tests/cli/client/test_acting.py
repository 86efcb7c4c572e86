"""ack, probe, capture and wait."""

import io
import sys
from functools import partial

import pytest

from tests.app.delivery.paging import QUICK, hang
from tests.scripted import ScriptedNode, job, run
from tests.serving import Server
from tests.simulation import simulate
from wavewatch.cli.client import waiting
from wavewatch.cli.main import main
from wavewatch.model.gpu_health import GpuHealth

pytestmark = pytest.mark.synthetic


def nothing():
    pass


def working(server):
    node = ScriptedNode(server, "gpu-07", job(3))
    run(server, [node], 20)
    return node


def change(node, seconds, activity=None, ends=False):
    node.activity = activity or ["idle"] * 3
    node.processes = [None] * 3 if ends else node.processes
    run(node.server, [node], seconds)


def test_ack_and_undo(plain, use, client):
    hang(use(plain))
    assert client("ack", 1).out.startswith("Incident 1 is acknowledged by operator. (simulated data)")
    assert plain.get("incidents/1")["acknowledged_by"] == "operator"
    assert client("incidents").lines[1].startswith("1 acknowledged job 4410")
    assert client("ack", 1, "--undo", "--json").json == plain.get("incidents/1")
    assert plain.get("incidents/1")["acknowledged_by"] is None
    assert client("ack", 9) == (2, "", "wavewatch: there is no incident 9\n")


def test_a_viewer_cannot_act(plain, use, client):
    hang(use(plain, "viewer"))
    for words in (["ack", 1], ["probe", "4410"], ["capture", "4410", "--yes"]):
        result = client(*words)
        assert result.status == 2 and "needs the role operator, and the token's is viewer" in result.err


def test_probe_waits_for_the_stacks(plain, use, client, meanwhile):
    simulation = simulate(use(plain), "healthy", ranks=8)
    (name,) = [each["name"] for each in plain.items("jobs")]
    meanwhile(nothing)
    late = client("probe", name, "--timeout", 1)
    assert (late.status, "1 node did not answer" in late.err) == (3, True)
    meanwhile(*[simulation.step] * 3)
    result = client("probe", name)
    assert result.status == 0 and "(simulated data)" in result.out and "(train.py:" in result.out
    meanwhile(lambda: setattr(plain, "now", plain.now + 100))  # the request expires
    stale = client("probe", name)
    assert (stale.status, stale.out, "no new stacks" in stale.err) == (2, "", True)


def test_capture_names_the_wave(plain, use, client, meanwhile):
    simulation = simulate(use(plain), "missed-barrier", ranks=8, consent="on-request")
    simulation.run(50)
    meanwhile(*[simulation.step] * 3)
    result = client("capture", simulation.incident()["job_name"], "--rank", simulation.truth.rank, "--yes")
    (stored,) = plain.items("captures")
    assert (result.status, stored["process"]["rank"]) == (0, simulation.truth.rank)
    assert {"Verdict stuck", f"Summary {stored['summary']}"} <= set(result.lines)


def test_capture_asks_first_and_guesses_no_rank(plain, use, client, monkeypatch, meanwhile):
    node = working(use(plain))
    assert "Choose one with --rank" in client("capture", "4410", "--yes").err
    assert "no such running rank" in client("capture", "4410", "--rank", 3, "--yes").err
    assert "Add --yes" in client("capture", "4410", "--rank", 0, typed="y\n").err

    def answering(typed):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        sys.stdin.isatty = lambda: True
        return main(["capture", "4410", "--timeout", "0"])

    change(node, 40, ["stalled", "stalled", "idle"])
    assert (answering("\n"), plain.items("captures")) == (2, [])
    assert answering("y\n") == 3
    (asked,) = plain.items("captures")
    assert asked["process"] == plain.get("incidents/1/story")["to_capture"]["process"]
    meanwhile(partial(node.answer, asked["process"]["pid"], failure="no debugger\x1b[2J"))
    failed = client("capture", "4410", "--yes")
    assert failed.status == 2 and "failed: no debugger" in failed.err and "\x1b" not in failed.err


def test_wait_for_a_job_that_starts_later_and_hangs(plain, use, client, meanwhile):
    use(plain, "viewer")
    meanwhile(nothing, partial(hang, plain, "a b&c"))
    result = client("wait", "a b&c")
    assert result.status == 1 and "Suspect rank 2 on gpu-07, GPU 2, pid 102" in result.lines
    assert "no job a b&c yet" in result.err


def test_a_stall_that_has_not_alerted_is_no_verdict_until_somebody_takes_it_up(tmp_path, use, client):
    with Server(tmp_path) as server:
        change(working(use(server)), 60, ["stalled", "stalled", "idle"])
        result = client("wait", "4410", "--timeout", 0, "--json")
        assert (result.status, result.json["outcome"], result.json["job"]["incident"]) == (3, "timeout", 1)
        client("ack", 1)
        assert client("wait", "4410", "--timeout", 0).status == 1


def test_wait_ends_when_a_gpu_is_lost_and_not_when_it_needs_a_reset(plain, use, client):
    node = working(use(plain))
    node.health[0] = GpuHealth(faults=("remap-pending",), read=("rows",))
    run(plain, [node], 60)
    assert [each["job_name"] for each in plain.items("incidents", action="reset-gpu")] == ["4410"]
    assert client("wait", "4410", "--timeout", 0).status == 3
    change(node, 10, ["working", "lost", "working"])
    assert client("wait", "4410", "--timeout", 0).status == 1


def test_wait_judges_the_last_run_alone(plain, use, client, meanwhile):
    node = hang(use(plain))
    change(node, 30, ends=True)
    assert client("wait", "4410", "--json")[0] == 1
    node.processes = job(3, start_ticks=2)
    change(node, 30, ["working"] * 3)
    meanwhile(partial(change, node, 30, ends=True))
    result = client("wait", "4410", "--json")
    assert (result.status, result.json["outcome"]) == (0, "ended")


def test_wait_times_out_for_a_job_that_never_starts(plain, use, client, meanwhile):
    use(plain)
    meanwhile(nothing, nothing)
    result = client("wait", "4410", "--timeout", "1m", "--every", 30, "--json")
    assert (result.status, result.json) == (3, {"outcome": "timeout", "job": None})
    assert client("wait", "--id", 5) == (2, "", "wavewatch: there is no job 5\n")


def test_wait_outlasts_a_restart_and_not_a_long_outage(tmp_path, use, client, meanwhile):
    servers = [use(Server(tmp_path, timings=QUICK).__enter__())]
    port = int(servers[0].url.rpartition(":")[2])

    def stop():
        servers.pop().__exit__()

    def start_and_hang():
        servers.append(Server(tmp_path, timings=QUICK, port=port).__enter__())
        hang(servers[0])

    try:
        meanwhile(stop, nothing, start_and_hang)
        result = client("wait", "4410")
        assert (result.status, result.err.count("Trying again")) == (1, 1)
        meanwhile(stop, nothing, nothing)
        result = client("wait", "another", "--every", 300)
        assert result.status == 2 and "cannot reach" in result.err.splitlines()[-1]
    finally:
        while servers:
            stop()


def test_a_failure_of_wait_itself_is_no_verdict(plain, use, client, monkeypatch):
    hang(use(plain))
    assert client("wait", "4410", "--token", "ww_wrong").status == 2
    monkeypatch.setattr(waiting, "_outcome", None)
    assert client("wait", "4410").status == 2

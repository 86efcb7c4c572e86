"""Causes that only probes show, on made-up stacks."""

from dataclasses import replace

import pytest
from sqlalchemy import func, select

from tests.app.accounts.people import signed_in
from tests.scripted import ScriptedNode, job, run
from tests.timelines import incidents, leap, named, pages, set_all, spread, the
from wavewatch.agents.backends.simulated import hosts
from wavewatch.app.captures.tables import stacks
from wavewatch.model.host import Communicator, HostContext, Peer, PythonFrame, RankGroup
from wavewatch.model.probes import Thread

pytestmark = pytest.mark.synthetic
PACKAGES = "/opt/venv/lib/python3.12/site-packages/"


def waiting_in(file, function, call="lock"):
    frames = (
        PythonFrame(function=function, file=PACKAGES + file, line=5),
        PythonFrame(function="main", file="/job/run.py", line=40),
    )
    return hosts.Host(Thread(state="S" if call else "R", call=call, frames=frames))


RECEIVING = waiting_in("torch/distributed/distributed_c10d.py", "recv")
STARTING = waiting_in("torch/distributed/distributed_c10d.py", "init_process_group", "poll")
SERVING = waiting_in("vllm/distributed/device_communicators/shm_broadcast.py", "dequeue")
NOTEBOOK = waiting_in("ipykernel/kernelapp.py", "start", "poll")


def probe(node, states, counts=None):
    ranks = [
        hosts.rank_probe(process, host, 100 if host.main.state == "R" else 0, 0)
        for process, host in zip(node.processes, states, strict=True)
    ]
    node.send_probe(ranks, counts)


def stall(server, activity, states, counts=None, seconds=30, **facts):
    (node,) = spread(server, [len(activity)], **facts)
    node.activity = list(activity)
    run(server, [node], 10)
    probe(node, states, counts)
    leap(server, [node], seconds - 10)
    return node


def peers(size):
    return tuple(Peer(host="gpu-0", pid=100 + rank) for rank in range(size))


def test_of_two_ranks_an_idle_one_that_waits_for_its_peer_is_not_named(server):
    stall(server, ["stalled", "idle"], [hosts.WAITING, RECEIVING])
    assert named(the(server))[1] in ([], [0])


def test_who_waits_for_whom_is_followed_across_communicators(server):
    """Rank 3 holds up 2, which holds up 0 and 1. Rank 2 is behind as well, and is a victim."""

    def communicator(name, ahead, behind):
        groups = tuple(
            RankGroup(state="running", ranks=ranks, peers=ranks, launched={"AllReduce": launched})
            for ranks, launched in ((ahead, 18), (behind, 17))
        )
        return Communicator(id=name, size=len(ahead + behind), groups=groups, steady=True)

    both = (communicator("0xa", (0, 1), (2,)), communicator("0xb", (2,), (3,)))
    states = [hosts.WAITING, hosts.WAITING, RECEIVING, hosts.LOCKED]
    stall(
        server,
        ["stalled", "stalled", "idle", "idle"],
        states,
        HostContext(peers=peers(4), communicators=both),
    )
    assert named(the(server)) == ("lock", [3])


def test_a_service_whose_ranks_disagree_alerts(server, receiver):
    states = [hosts.WAITING, hosts.WAITING, hosts.SKIPPING]
    stall(server, ["stalled"] * 3, states, hosts.nccl_counts(peers(3), states), profile="service")
    assert [named(each) for each in pages(receiver)] == [("collective-mismatch", [2])]


@pytest.mark.parametrize("facts", [{}, {"profile": "service"}])
def test_a_server_between_requests_has_no_suspect_and_never_alerts(plain, receiver, facts):
    states = [SERVING, hosts.WAITING, hosts.WAITING]
    node = stall(plain, ["idle", "stalled", "stalled"], states, **facts)
    leap(plain, [node], 1000)
    assert (named(the(plain))[1], pages(receiver)) == ([], [])


def test_a_notebook_at_rest_is_no_incident(plain):
    node = stall(plain, ["idle"], [NOTEBOOK])
    leap(plain, [node], 2000)
    assert incidents(plain) == []


def test_a_job_that_hangs_as_it_starts(server, receiver):
    node = ScriptedNode(server, "gpu-0", job(4)[:3])
    node.activity = ["idle"] * 3
    run(server, [node], 30)
    probe(node, [STARTING] * 3)
    leap(server, [node], 80)
    assert incidents(server) == []
    leap(server, [node], 30)
    summary = the(server)["summary"]
    assert "3 ranks wait for the job to set itself up at run.py:40" in summary and "1 rank of" in summary
    leap(server, [node], 180)
    assert [named(each)[1] for each in pages(receiver)] == [[]]


def test_a_probe_of_an_earlier_stall_names_nobody(plain):
    node = stall(
        plain, ["stalled", "stalled", "idle"], [hosts.WAITING, hosts.WAITING, hosts.LOCKED], seconds=20
    )
    node.activity = ["working"] * 3
    run(plain, [node], 20)
    node.activity = ["stalled"] * 3
    run(plain, [node], 40)
    assert named(the(plain)) == ("unknown", [])


def test_the_counts_of_a_large_job_are_no_long_text(plain):
    states = [hosts.WAITING] * 2000
    stall(plain, ["stalled"] * 2, states[:2], hosts.nccl_counts(peers(2000), states))
    assert plain.get(f"jobs/{the(plain)['job_id']}/stacks")["counts"]["communicators"][0]["size"] == 2000


def test_a_job_is_judged_a_little_later_while_some_nodes_have_not_answered(server):
    nodes = spread(server, [1, 1, 1])
    set_all(nodes, "stalled")
    run(server, nodes, 10)
    states = [hosts.WAITING, hosts.WAITING, hosts.SKIPPING]
    probe(nodes[0], states[:1], hosts.nccl_counts(peers(3), states))
    assert incidents(server) == []
    server.now += 3
    server.work()
    assert named(the(server)) == ("collective-mismatch", [2])


def test_equal_stacks_are_stored_once_and_a_name_stays_text(server):
    frame = PythonFrame(function="<script>alert(1)</script>", file="/job/<b>.py", line=1)
    odd = hosts.Host(replace(hosts.LOCKED.main, frames=(frame,)))
    stall(server, ["stalled"] * 7 + ["idle"], [hosts.WAITING] * 7 + [odd])
    with server.context.database.read() as db:
        assert db.scalar(select(func.count()).select_from(stacks)) == 2
    page = signed_in(server, token=server.token("viewer")).get(f"/incidents/{the(server)['id']}").text
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page and "<b>.py" not in page


def test_the_pulse_that_reaches_the_threshold_is_judged_at_once_though_probes_set_a_later_time(plain):
    """Its node asks for capture requests a second later, and then not until its next pulse."""
    node = stall(plain, ["stalled"], [hosts.WAITING], seconds=20, consent="auto")
    plain.now += 9
    plain.work()
    plain.now += 1

    assert node.push("pulse", node.next_pulse())["ask_again_s"] == 1
    plain.work()

    assert [each["state"] for each in plain.items("captures")] == ["requested"]

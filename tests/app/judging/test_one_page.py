"""One cause is one page: folding, flapping, restarts, backlogs and wrong clocks."""

from dataclasses import replace

import pytest
from sqlalchemy import select

from tests.looks import findings
from tests.scripted import ScriptedNode, job, run
from tests.serving import Server
from tests.simulation import simulate
from tests.timelines import hang, incidents, leap, pages, set_all, spread, the, xid
from wavewatch.app.work.tables import work

pytestmark = pytest.mark.synthetic


def test_1024_ranks_page_once_within_60_s_when_a_capture_finds_the_stuck_one(plain, receiver):
    simulation = simulate(plain, "missed-barrier", 1024, seed=5, shape="h100")
    simulation.run(60)
    (page,) = pages(receiver)
    assert (page["verdict"], page["suspect"]["rank"]) == ("stuck", simulation.truth.rank)
    assert (len(incidents(plain)), len(plain.items("captures"))) == (1, 5)


def test_1024_ranks_page_once_at_5_minutes_from_pulses_alone(plain, receiver):
    simulation = simulate(plain, "missed-barrier", 1024, seed=5, shape="h100", consent="never")
    simulation.run(30)
    assert the(plain)["suspect"]["rank"] == simulation.truth.rank
    plain.now += 250
    simulation.run(10)
    assert pages(receiver) == []
    simulation.run(20)
    (page,) = pages(receiver)
    assert (page["paged_at"] - simulation.truth.start, page["gpu_count"]) == (300, 1024)
    assert (len(incidents(plain)), plain.items("captures")) == (1, [])


def test_a_silent_node_pages_once_for_itself_and_its_job(server, receiver):
    nodes = spread(server, [2, 2])
    set_all(nodes, "stalled")
    nodes[1].silent = True
    for seconds in (70, 10, 230):
        leap(server, nodes, seconds)
    (page,) = pages(receiver)
    assert page["summary"] == "Node gpu-1 has sent nothing for 5 min. It ran job 4410. That job has hung."
    assert (the(server)["folded_into"], the(server)["node"]) == (page["id"], "gpu-1")
    assert server.get(f"incidents/{page['id']}")["folded"] == [the(server)["id"]]


def test_a_hang_is_not_blamed_on_an_agent_that_died_long_before(plain, receiver):
    nodes = spread(plain, [2, 1])
    nodes[1].silent = True
    leap(plain, nodes, 1000)
    set_all(nodes, "stalled")
    leap(plain, nodes, 300)
    assert [(page["kind"], page["node"]) for page in pages(receiver)] == [("node", "gpu-1"), ("job", None)]


def test_nodes_that_fall_silent_together_page_once_until_the_last_is_back(server, receiver):
    nodes = [ScriptedNode(server, f"gpu-{n}", [None]) for n in range(5)]
    run(server, nodes, 10)
    for node in nodes:
        node.silent = True
        run(server, nodes, 10)
    leap(server, nodes, 60)
    leap(server, nodes, 300)
    (page,) = pages(receiver)
    assert page["summary"] == "5 nodes have sent nothing for 7 min: gpu-0, gpu-1, gpu-2 and 2 more."
    for node in nodes:
        assert len(receiver.messages) == 1
        node.silent = False
        run(server, nodes, 10)
    assert (len(receiver.messages), incidents(server, state="open")) == (2, [])


def test_the_gpus_of_a_node_that_fail_together_page_once_with_its_crash(plain, receiver):
    (node,) = spread(plain, [8])
    set_all([node], "lost")
    run(plain, [node], 10)
    node.silent = True
    leap(plain, [node], 70)
    leap(plain, [node], 400)
    (page,) = pages(receiver)
    assert (
        page["summary"] == "GPU 0 of gpu-0 is lost. It ran job 4410. 7 more GPUs of the node failed with it."
    )


def test_a_critical_fault_pages_for_the_job_that_it_stops(server, receiver):
    (node,) = spread(server, [4])
    node.report(xid(48, "critical", 2, pid=102, job="4410"))
    set_all([node], "stalled")
    for seconds in (10, 30, 400):
        leap(server, [node], seconds)
    (page,) = pages(receiver)
    assert (page["verdict"], page["job_name"], the(server)["folded_into"]) == ("faulted", "4410", page["id"])
    assert "rank 2 (gpu-0, GPU 2) has faulted (Xid 48)" in the(server)["summary"]


def test_a_programs_own_fault_folds_into_its_jobs_incident_and_a_neighbours_does_not(plain, receiver):
    (node,) = spread(plain, [4])
    node.report(xid(31, "warning", 2, pid=102, job="4410"), xid(31, "warning", 0, pid=999))
    set_all([node], "stalled")
    leap(plain, [node], 30)
    leap(plain, [node], 300)
    (page,) = pages(receiver)
    assert (page["kind"], page["suspect"]["rank"]) == ("job", 2)
    assert {each["gpu"][-1]: each["folded_into"] for each in incidents(plain, "gpu")} == {
        "2": page["id"],
        "0": None,
    }


def test_an_old_fault_does_not_mute_a_new_hang(plain, receiver):
    (node,) = spread(plain, [2])
    node.report(xid(48, "critical", 0))
    plain.work()
    leap(plain, [node], 1000)
    set_all([node], "stalled")
    leap(plain, [node], 300)
    assert [page["kind"] for page in pages(receiver)] == ["gpu", "job"]


def test_a_gpu_that_comes_and_goes_does_not_flap(server, receiver):
    (node,) = spread(server, [1])
    for activity in ("unresponsive", "working") * 5:
        node.activity = [activity]
        run(server, [node], 10)
    assert [each["state"] for each in incidents(server)] == ["open", "resolved"]
    leap(server, [node], 300)
    assert (incidents(server, state="open"), pages(receiver)) == ([], [])


def test_a_job_that_stalls_again_and_again_stays_in_one_incident_and_can_still_page(plain, receiver):
    (node,) = spread(plain, [2])
    for activity in ("stalled", "working") * 5:
        set_all([node], activity)
        run(plain, [node], 10)
        leap(plain, [node], 50)
    latest, _ = incidents(plain)
    assert (latest["state"], latest["gpu_hours_lost"]) == (
        "open",
        pytest.approx(2 * 4 * 70 / 3600, abs=0.001),
    )
    set_all([node], "stalled")
    leap(plain, [node], 300)
    assert [page["id"] for page in pages(receiver)] == [latest["id"]]


@pytest.mark.parametrize("ending", ["working", None])
def test_the_first_rank_to_move_or_to_exit_is_not_blamed(plain, ending):
    nodes = spread(plain, [1, 1, 1])
    set_all(nodes, "stalled")
    leap(plain, nodes, 100)
    for node in nodes:
        node.activity, node.processes = ["working"], node.processes if ending else [None]
        run(plain, nodes, 10)
        assert the(plain)["suspect"] is None
    assert the(plain)["resolution"] == ("went-on" if ending else "ended-while-stalled")


def test_a_checkpoint_in_bursts_is_neither_paged_nor_captured(plain, receiver):
    (node,) = spread(plain, [2], "auto")
    node.activity = ["idle", "stalled"]
    for rate, seconds in ((4e8, 400), (0, 10), (0, 10), (4e8, 10), (0, 10)):
        node.processes[0] = replace(node.processes[0], io_bytes_per_s=rate)
        leap(plain, [node], seconds)
    assert (pages(receiver), plain.items("captures")) == ([], [])
    leap(plain, [node], 60)
    assert len(pages(receiver)) == 1


def test_requests_that_still_wait_are_withdrawn_when_the_job_goes_on(plain):
    node = hang(plain, ["stalled"] * 2, "auto")
    set_all([node], "working")
    run(plain, [node], 20)
    assert node.requests == []


def test_a_stuck_queue_with_no_known_owner_is_the_gpus_incident(plain, receiver):
    node = ScriptedNode(plain, "gpu-0", [None])
    node.activity = ["stalled"]
    run(plain, [node], 40)
    assert (the(plain, "gpu")["verdict"], pages(receiver)) == ("suspected", [])
    leap(plain, [node], 270)
    assert len(pages(receiver)) == 1


def test_a_restart_raises_nothing_and_repeats_no_page(tmp_path, database_url, receiver):
    settings = {"database_url": database_url, "webhook": [receiver.url]}
    with Server(tmp_path, **settings) as first:
        hung = hang(first, ["stalled"], "auto")
        hung.answer(100, findings("stuck"))
        healthy = ScriptedNode(first, "gpu-9", job(2, "other"))
        run(first, [hung, healthy], 10)
    with Server(tmp_path, now=first.now + 3600, **settings) as second:
        hung.server = healthy.server = second
        second.work()
        run(second, [], 20)
        run(second, [hung, healthy], 20)
        assert [each["state"] for each in incidents(second)] == ["open"]
    assert len(receiver.messages) == 1


@pytest.mark.parametrize(("silent_before_s", "cause"), [(0, "node-down"), (1000, "unknown")])
def test_a_restart_does_not_change_what_a_silent_node_is_blamed_for(tmp_path, silent_before_s, cause):
    with Server(tmp_path) as first:
        nodes = spread(first, [2, 2])
        nodes[1].silent = True
        leap(first, nodes, silent_before_s)
        set_all(nodes, "stalled")
        for seconds in (70, 10, 230):
            leap(first, nodes, seconds)
        assert the(first)["cause"]["kind"] == cause
    with Server(tmp_path, now=first.now + 5) as second:
        nodes[0].server = second
        for _ in range(8):
            run(second, nodes[:1], 10)
            assert the(second)["cause"]["kind"] == cause


@pytest.mark.parametrize("clock_error", [0, -86_400, 86_400])
def test_a_backlog_raises_nothing_whatever_the_nodes_clock_says(plain, receiver, clock_error):
    node = ScriptedNode(plain, "gpu-0", job(1))
    node.clock_error = clock_error
    run(plain, [node], 20)
    node.activity = ["stalled"]
    plain.now += 400
    stalled = node.next_pulse()
    node.activity = ["working"]
    leap(plain, [node], 4000)
    node.push("pulse", replace(stalled, age_s=4000))
    plain.work()
    assert incidents(plain) == []
    node.report(xid(48, "critical", 0))
    plain.work()
    assert len(pages(receiver)) == 1


def test_a_restart_of_the_node_ends_its_fault(plain):
    (node,) = spread(plain, [1])
    node.report(xid(48, "critical", 0))
    plain.work()
    node.reboot()
    leap(plain, [node], 60)
    assert the(plain, "gpu")["state"] == "resolved"


def test_a_healthy_pulse_schedules_no_work(plain):
    (node,) = spread(plain, [8])
    for activity, tasks in (("working", []), ("stalled", ["judge-job"])):
        set_all([node], activity)
        plain.now += 30
        node.pulse()
        with plain.context.database.read() as db:
            assert db.scalars(select(work.c.task).where(work.c.key != "")).all() == tasks


@pytest.mark.parametrize(("unheard_s", "paged"), [(20, 0), (3000, 1)])
def test_a_pause_counts_in_full_despite_lost_pulses_but_an_outage_is_no_pause(
    plain, receiver, unheard_s, paged
):
    node = hang(plain, ["stalled"])
    leap(plain, [node], 220)
    node.activity = ["working"]
    leap(plain, [node], unheard_s + 10)
    node.activity = ["stalled"]
    leap(plain, [node], 400 if paged else 320)
    assert len(pages(receiver)) == paged

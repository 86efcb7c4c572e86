"""Ordinary events of a cluster, as timelines on both databases: none hides a hang, or repeats an alert."""

from dataclasses import replace

import pytest
from sqlalchemy import event

from tests.looks import findings
from tests.scripted import ScriptedNode, job, run
from tests.serving import Server
from tests.timelines import hang, incidents, leap, ok, pages, set_all, spread, the, xid
from wavewatch.model.messages import EventsMessage
from wavewatch.model.pulse import CollectorHealth, Pulse

pytestmark = pytest.mark.synthetic


def statuses(receiver):
    return [message["status"] for message in receiver.messages]


def states(server, kind):
    return [each["state"] for each in incidents(server, kind)]


# Agents restart


@pytest.mark.parametrize(("activity", "page_s"), [("stalled", 300), ("idle", 900)])
@pytest.mark.parametrize("down_s", [0, 50])
def test_a_restart_of_the_agents_keeps_a_paged_hang(server, receiver, activity, page_s, down_s):
    nodes = spread(server, [2, 2])
    set_all(nodes, activity)
    leap(server, nodes, page_s)
    run(server, [], down_s)
    for node in nodes:
        node.restart_agent()
    set_all(nodes, "unknown")  # the counters need two samples
    run(server, nodes, 10)
    set_all(nodes, activity)
    run(server, nodes, 60)
    leap(server, nodes, 1000)
    assert (states(server, "job"), statuses(receiver)) == (["open"], ["firing"])
    set_all(nodes, "working")
    run(server, nodes, 10)
    assert (the(server)["resolution"], statuses(receiver)) == ("went-on", ["firing", "resolved"])


@pytest.mark.parametrize(("activity", "page_s"), [("stalled", 300), ("idle", 900)])
def test_a_restart_of_the_agents_does_not_delay_a_page(server, receiver, activity, page_s):
    nodes = spread(server, [1, 1])
    set_all(nodes, activity)
    leap(server, nodes, 200)
    for node in nodes:
        node.restart_agent()
    run(server, nodes, 10)
    leap(server, nodes, page_s - 220)
    assert pages(receiver) == []
    run(server, nodes, 10)
    assert [page["paged_at"] - page["since"] for page in pages(receiver)] == [page_s]


def test_an_agent_that_starts_on_a_blocked_driver_ends_no_job(server, receiver):
    node = hang(server, ["stalled"] * 2)
    leap(server, [node], 300)
    blocked = Pulse(interval_s=10, collectors=(CollectorHealth(name="nvidia inventory", state="blocked"),))
    for _ in range(6):
        server.now += 10
        node.push("pulse", replace(node.next_pulse(), pulse=blocked))
        server.work()
    assert (states(server, "job"), statuses(receiver)) == (["open"], ["firing"])
    assert [each["verdict"] for each in incidents(server, "gpu")] == ["unresponsive"] * 2


def test_a_restart_of_the_agent_keeps_a_stall_with_no_owner(server, receiver):
    node = ScriptedNode(server, "gpu-0", [None])
    node.activity = ["stalled"]
    run(server, [node], 10)
    leap(server, [node], 300)
    node.restart_agent()
    run(server, [node], 60)
    assert (states(server, "gpu"), statuses(receiver)) == (["open"], ["firing"])


# What gets worse is new


@pytest.mark.parametrize("first", [xid(31, "warning", 1), xid(48, "critical", 1)], ids=["warning", "fault"])
def test_a_gpu_that_is_lost_after_an_acknowledged_event_pages(server, receiver, first):
    (node,) = spread(server, [2])
    node.report(first)
    run(server, [node], 10)
    before = len(pages(receiver))
    ok(server.call("PUT", f"incidents/{the(server, 'gpu')['id']}/acknowledgement"))
    leap(server, [node], 600)
    node.activity = ["stalled", "lost"]
    run(server, [node], 40)
    leap(server, [node], 400)
    (page,) = pages(receiver)[before:]
    assert (page["verdict"], page["acknowledged_by"], page["alert_count"]) == ("lost", None, before + 1)
    assert the(server)["folded_into"] == page["id"]


def test_a_gpu_that_is_lost_just_after_its_fault_pages_once(server, receiver):
    (node,) = spread(server, [1])
    node.report(xid(79, "critical", 0))
    run(server, [node], 10)
    node.activity = ["lost"]
    run(server, [node], 30)
    assert (the(server, "gpu")["verdict"], statuses(receiver)) == ("lost", ["firing"])


def test_warnings_do_not_keep_an_old_fault_open_for_the_next_one(server, receiver):
    (node,) = spread(server, [1])
    node.report(xid(48, "critical", 0))
    for _ in range(7):
        node.report(xid(31, "warning", 0))
        leap(server, [node], 600)
    node.report(xid(48, "critical", 0))
    run(server, [node], 10)
    assert statuses(receiver) == ["firing", "resolved", "firing"]


def test_a_job_does_not_fold_into_an_incident_that_a_rule_mutes(server, receiver):
    ok(server.call("POST", "rules", json={"name": "spot", "match": {"node": "gpu-1"}, "severity": "info"}))
    ok(server.call("POST", "rules", json={"name": "ours", "match": {"job": "4410"}, "severity": "critical"}))
    nodes = spread(server, [2, 2])
    set_all(nodes, "stalled")
    nodes[1].silent = True
    for seconds in (70, 10, 230):
        leap(server, nodes, seconds)
    assert [page["kind"] for page in pages(receiver)] == ["job"]


# Earlier pauses


def pause(server, nodes, activity, seconds):
    set_all(nodes, activity)
    leap(server, nodes, seconds)
    set_all(nodes, "working")
    run(server, nodes, 10)


def run_until_aborted(server, node, number):
    node.processes, node.activity = job(2, start_ticks=10 + number), ["working"] * 2
    run(server, [node], 20)
    set_all([node], "stalled")
    for seconds in (300, 250, 50):
        leap(server, [node], seconds)
    node.processes, node.activity = [None] * 2, ["idle"] * 2
    run(server, [node], 10)


@pytest.mark.parametrize(
    ("activity", "pause_s", "paged_after_s"),
    [("idle", 960, [300, 300, 300]), ("stalled", 520, [550, 300, 300]), ("stalled", 960, [610, 300, 300])],
)
def test_an_earlier_pause_excuses_no_run_that_is_aborted(server, receiver, activity, pause_s, paged_after_s):
    (node,) = spread(server, [2])
    pause(server, [node], activity, pause_s)
    for number in range(3):
        leap(server, [node], 400)
        run_until_aborted(server, node, number)
    assert [page["paged_at"] - page["since"] for page in pages(receiver)[1:]] == paged_after_s
    assert incidents(server, state="open") == []


@pytest.mark.parametrize(("ends_after_s", "paged"), [(400, 0), (600, 1), (1200, 0)])
def test_a_job_that_is_aborted_in_its_checkpoint_pages(server, receiver, ends_after_s, paged):
    (node,) = spread(server, [2])
    node.activity, node.processes[0] = ["idle", "stalled"], replace(node.processes[0], io_bytes_per_s=4e8)
    leap(server, [node], ends_after_s)
    node.processes = [None] * 2
    run(server, [node], 10)
    assert (len(pages(receiver)), states(server, "job")) == (paged, ["resolved"])


# Requeues


@pytest.mark.parametrize("requeued_after_s", [10, 120])
def test_a_requeued_job_is_a_new_incident_without_its_dead_nodes_ranks(server, receiver, requeued_after_s):
    first, dead = spread(server, [2, 2])
    spare = ScriptedNode(server, "gpu-2", [None] * 2)
    nodes = [first, dead, spare]
    set_all([first, dead], "stalled")
    leap(server, nodes, 300)
    dead.silent, first.processes = True, [None] * 2
    run(server, nodes, requeued_after_s)
    again = job(4, start_ticks=2)
    first.processes, spare.processes = again[:2], again[2:]
    set_all(nodes, "working")
    run(server, nodes, 60)
    assert (states(server, "job"), server.items("jobs")[0]["rank_count"]) == (["resolved"], 4)
    set_all(nodes, "stalled")
    leap(server, nodes, 300)
    second, _ = incidents(server, "job")
    assert [page["id"] for page in pages(receiver) if page["kind"] == "job"] == [1, second["id"]]
    assert {rank["node"] for rank in server.get(f"incidents/{second['id']}")["ranks"]} == {"gpu-0", "gpu-2"}
    first.processes = spare.processes = [None] * 2
    run(server, nodes, 10)
    assert (server.items("jobs")[0]["ended_at"], states(server, "job")) == (server.now, ["resolved"] * 2)


def test_a_run_that_replaces_a_hung_one_between_two_pulses_has_its_own_incident(server, receiver):
    node = hang(server, ["stalled"] * 2)
    leap(server, [node], 300)
    node.processes = job(2, start_ticks=2)
    run(server, [node], 10)
    leap(server, [node], 300)
    assert (states(server, "job"), statuses(receiver)) == (
        ["open", "resolved"],
        ["firing", "resolved", "firing"],
    )


@pytest.mark.parametrize("activity", ["stalled", "idle"])
def test_a_process_that_a_requeue_could_not_kill_neither_blames_nor_hides_the_new_run(
    server, receiver, activity
):
    old = spread(server, [1, 1])
    set_all(old, activity)
    leap(server, old, 900)
    old[0].processes, old[0].activity = [None], ["idle"]
    new = [ScriptedNode(server, f"new-{n}", [rank]) for n, rank in enumerate(job(2, start_ticks=2))]
    run(server, [*old, new[0]], 10)
    run(server, old + new, 20)
    assert (the(server)["resolution"], the(server)["suspect"]) == ("ended-while-stalled", None)
    set_all(new, "stalled")
    leap(server, old + new, 300)
    assert statuses(receiver) == ["firing", "resolved", "firing"]


def test_the_first_node_of_a_new_run_is_no_suspect_of_the_old_runs_hang(server, receiver):
    (old,) = spread(server, [2])
    set_all([old], "stalled")
    leap(server, [old], 300)
    larger = job(4, start_ticks=2)
    new = ScriptedNode(server, "new", larger[2:])
    run(server, [old, new], 20)
    assert the(server)["node"] is None
    old.processes, old.activity = larger[:2], ["working"] * 2
    run(server, [old, new], 10)
    assert (the(server)["resolution"], statuses(receiver)) == ("ended-while-stalled", ["firing", "resolved"])


def test_a_job_keeps_the_ranks_of_a_node_whose_agent_has_died(server):
    nodes = spread(server, [2, 2])
    nodes[1].silent = True
    run(server, nodes, 100)
    assert server.items("jobs")[0]["rank_count"] == 4


# Missing GPUs


def reboot(server, node, missing):
    run(server, [], 90)
    node.missing = set(missing)
    node.reboot()
    run(server, [node], 20)


@pytest.mark.parametrize("ending", ["recovered", "by-operator"])
def test_a_lost_gpu_stays_open_until_it_is_back_or_the_count_is_accepted(server, receiver, ending):
    (node,) = spread(server, [8])
    node.activity[7] = "lost"
    run(server, [node], 10)
    reboot(server, node, [7])
    leap(server, [node], 7200)
    assert the(server, "gpu")["summary"] == "GPU 7 of gpu-0 is missing: the node has 7 of its 8 GPUs."
    assert (the(server, "gpu")["cause"]["action"], statuses(receiver)) == ("repair-node", ["firing"])
    if ending == "by-operator":
        ok(server.call("POST", "incidents/1/resolution", json={"note": "it runs with seven"}))
    reboot(server, node, [7] if ending == "by-operator" else [])
    leap(server, [node], 600)
    assert (the(server, "gpu")["resolution"], statuses(receiver)) == (ending, ["firing", "resolved"])


def test_a_node_that_comes_back_with_a_gpu_fewer_pages(server, receiver):
    (node,) = spread(server, [8])
    reboot(server, node, [3])
    leap(server, [node], 300)
    assert [(page["verdict"], page["gpu"]) for page in pages(receiver)] == [("lost", "GPU-gpu-0-3")]


def test_a_driver_that_loads_late_and_a_swapped_card_page_nobody(server, receiver):
    (node,) = spread(server, [2])
    reboot(server, node, [0, 1])
    assert the(server, "gpu")["summary"] == "The driver of gpu-0 lists no GPU, and the node had 2."
    node.missing, node._gpus = set(), (replace(node._gpus[0], uuid="GPU-new"), node._gpus[1])
    node.restart_agent()
    run(server, [node], 10)
    leap(server, [node], 600)
    assert (incidents(server, "gpu", state="open"), receiver.messages) == ([], [])


# Many at once


def fleet(server, size, gpus=1, first=0):
    names = [f"gpu-{n:03}" for n in range(first, first + size)]
    nodes = [
        ScriptedNode(server, name, job(gpus, f"job-{name[4:]}", user="ml"), labels={"rack": "r1"})
        for name in names
    ]
    run(server, nodes, 20)
    return nodes


def test_200_jobs_that_stall_together_page_once(server, receiver):
    nodes = fleet(server, 200)
    set_all(nodes, "stalled")
    leap(server, nodes, 30)
    leap(server, nodes, 270)
    (page,) = pages(receiver)
    assert page["summary"] == (
        "200 jobs have been stalled together for 5 min: job-000, job-001, job-002 and 197 more. "
        "They share the user ml and the label rack=r1."
    )
    set_all(nodes, "working")
    run(server, nodes, 10)
    assert (statuses(receiver), incidents(server, state="open")) == (["firing", "resolved"], [])


def test_a_few_jobs_that_stall_together_page_by_themselves(plain, receiver):
    nodes = fleet(plain, 9)
    set_all(nodes, "stalled")
    leap(plain, nodes, 30)
    leap(plain, nodes, 270)
    assert [page["kind"] for page in pages(receiver)] == ["job"] * 9


def test_200_nodes_with_one_xid_page_a_few_times(server, receiver):
    nodes = fleet(server, 200)
    for number, node in enumerate(nodes):
        node.report(xid(74, "critical", 0))
        if number < 10:
            server.work()
    run(server, nodes, 20)
    assert [page["kind"] for page in pages(receiver)] == ["gpu"] * 4 + ["fleet"]
    assert pages(receiver)[-1]["summary"] == (
        "200 nodes have reported Xid 74: gpu-000, gpu-001, gpu-002 and 197 more. "
        "They share the user ml and the label rack=r1."
    )


def test_a_group_pages_again_when_it_has_grown_fivefold_and_another_fault_pages_by_itself(server, receiver):
    nodes = fleet(server, 31)
    for some in (nodes[:5], nodes[5:20], nodes[20:30]):
        for node in some:
            node.report(xid(74, "critical", 0))
        server.now += 1
        run(server, nodes, 30)
    nodes[30].report(xid(48, "critical", 0))
    run(server, nodes, 10)
    *_, first, second, other = [page["summary"] for page in pages(receiver)]
    assert (first[:8], second[:8], "Xid 48" in other) == ("5 nodes ", "30 nodes", True)


def test_ten_times_the_faulted_nodes_are_ten_times_the_statements(server):
    def statements_for(nodes):
        counted = []

        def count(*_):
            counted.append(1)

        for node in nodes:
            node.report(*(xid(48, "critical", gpu) for gpu in range(8)))
        event.listen(server.context.database.engine, "before_cursor_execute", count)
        server.now += 6
        server.work()
        event.remove(server.context.database.engine, "before_cursor_execute", count)
        return len(counted)

    few = statements_for(fleet(server, 10, 8))
    ok(server.call("POST", f"incidents/{the(server, 'fleet')['id']}/resolution", json={"note": "dealt with"}))
    assert incidents(server, "gpu", state="open") == []
    assert statements_for(fleet(server, 100, 8, first=10)) < 10 * few


# One name for two things


@pytest.mark.parametrize("behind_s", [0, 8, -3600])
@pytest.mark.parametrize("hung", [0, 1])
def test_two_machines_with_one_name_page_for_that_and_for_their_hang(server, receiver, behind_s, hung):
    machines = [ScriptedNode(server, "gpu-0", job(2, name), boot=name) for name in ("first", "second")]
    machines[1].clock_error = -behind_s
    run(server, machines, 60)
    set_all([machines[hung]], "stalled")
    run(server, machines, 400)
    conflict, of_job = pages(receiver)
    assert conflict["summary"] == "The node name gpu-0 is used twice: two machines send pulses under it."
    assert (of_job["job_name"], len(receiver.messages)) == (("first", "second")[hung], 2)
    run(server, [machines[hung]], 90)
    assert (states(server, "node"), states(server, "job")) == (["resolved"], ["open"])


def test_a_second_machine_with_the_name_does_not_end_the_first_ones_hang(server, receiver):
    node = hang(server, ["stalled"])
    leap(server, [node], 300)
    run(server, [node, ScriptedNode(server, "gpu-0", [None], boot="another")], 100)
    assert ([page["kind"] for page in pages(receiver)], len(receiver.messages)) == (["job", "node"], 2)


@pytest.mark.parametrize(
    ("key", "owners"),
    [
        ("name:train", [{"user": "vision"}, {"user": "speech"}]),
        ("name:train", [{"user": "root", "pod_namespace": name} for name in ("vision", "speech")]),
        ("slurm:4410.0", [{"user": "vision"}, {"user": "speech"}]),
        ("slurm:4410.0", [{"user": "vision", "slurm_cluster": name} for name in ("east", "west")]),
    ],
)
def test_jobs_of_one_name_and_different_owners_are_separate(server, key, owners):
    nodes = [ScriptedNode(server, f"gpu-{n}", job(2, job=key, **owner)) for n, owner in enumerate(owners)]
    run(server, nodes, 20)
    nodes[0].activity, nodes[1].activity = ["idle", "working"], ["stalled"] * 2
    run(server, nodes, 30)
    assert [each["rank_count"] for each in server.items("jobs")] == [2, 2]
    assert {rank["node"] for rank in server.get(f"incidents/{the(server)['id']}")["ranks"]} == {"gpu-1"}


def test_a_job_stays_one_where_some_agents_know_less_of_its_owner(server):
    owners = [{"user": "vision"}, {"user": "vision", "slurm_cluster": "east"}, {"user": "1001"}]
    ranks = [job(3, job="slurm:4410.0", **owner)[n] for n, owner in enumerate(owners)]
    run(server, [ScriptedNode(server, f"gpu-{n}", [rank]) for n, rank in enumerate(ranks)], 10)
    assert [each["rank_count"] for each in server.items("jobs")] == [3]


# Clocks


@pytest.mark.parametrize("step_s", [-3600, 3600])
@pytest.mark.parametrize("nodes_too", [False, True])
def test_judging_goes_on_when_the_servers_clock_is_set(server, receiver, step_s, nodes_too):
    hung = hang(server, ["stalled"])
    healthy, dying, repaired = (
        ScriptedNode(server, name, [None]) for name in ("healthy", "dying", "repaired")
    )
    nodes = [hung, healthy, dying, repaired]
    run(server, nodes, 10)
    for name in ("dying", "repaired"):
        ok(server.call("PUT", f"nodes/{name}/maintenance", json={"comment": "fans"}))
    ok(server.call("DELETE", "nodes/dying/maintenance"))
    dying.silent = repaired.silent = True
    server.clock_error = step_s
    for node in nodes:
        node.clock_error = step_s * nodes_too
    server.work()
    assert incidents(server, "node") == []
    run(server, nodes, 310)
    assert [(page["node"], page["paged_at"] - page["since"]) for page in pages(receiver)] == [
        ("gpu-0", 300),
        ("dying", 300),
    ]
    for _ in range(12):  # until the clock has passed the old time again
        leap(server, nodes, 300)
    assert len(receiver.messages) == 2


def test_judging_goes_on_when_the_clock_was_set_back_while_the_server_was_down(
    tmp_path, database_url, receiver
):
    settings = {"database_url": database_url, "webhook": [receiver.url]}
    with Server(tmp_path, **settings) as first:
        hung, dying = hang(first, ["stalled"]), ScriptedNode(first, "dying", [None])
        run(first, [hung, dying], 10)
    with Server(tmp_path, now=first.now, clock_error=-3600, **settings) as second:
        hung.server = second
        run(second, [hung], 310)
    assert [page["node"] for page in pages(receiver)] == ["gpu-0", "dying"]


@pytest.mark.parametrize("step_s", [-600, 600])
def test_a_node_that_dies_as_the_clock_is_set_pages_after_a_restart(tmp_path, database_url, receiver, step_s):
    settings = {"database_url": database_url, "webhook": [receiver.url]}
    with Server(tmp_path, **settings) as first:
        healthy, dying = (ScriptedNode(first, name, [None]) for name in ("healthy", "dying"))
        run(first, [healthy, dying], 10)
        first.clock_error = step_s
        run(first, [healthy], 20)
    with Server(tmp_path, now=first.now, clock_error=step_s, **settings) as second:
        healthy.server = second
        run(second, [healthy], 320)
    assert [page["node"] for page in pages(receiver)] == ["dying"]


def test_a_clock_that_is_set_back_twice_does_not_make_a_run_look_new(tmp_path, database_url):
    with Server(tmp_path, database_url=database_url) as first:
        hung, dead = spread(first, [2, 2])
        again = job(4, start_ticks=2)
        hung.processes, dead.processes = again[:2], again[2:]
        run(first, [hung, dead], 20)
        first.clock_error = -600
        set_all([hung], "stalled")
        run(first, [hung], 100)
    with Server(tmp_path, now=first.now, clock_error=-4200, database_url=database_url) as second:
        hung.server = second
        run(second, [hung], 100)
        assert second.items("jobs")[0]["rank_count"] == 4


def test_a_group_pages_and_escalates_when_the_clock_is_set_back_and_the_server_restarts(
    tmp_path, database_url, receiver
):
    settings = {"database_url": database_url, "webhook": [receiver.url]}
    with Server(tmp_path, **settings) as first:
        ok(first.call("POST", "rules", json={"name": "a", "severity": "warning", "escalate_after_s": 600}))
        hung = hang(first, ["stalled"])
        run(first, [hung], 310)
        dying = [ScriptedNode(first, f"dying-{n}", [None]) for n in range(2)]
        run(first, [hung, *dying], 10)
        run(first, [hung], 100)
        first.clock_error = -3600
        run(first, [hung], 20)
    with Server(tmp_path, now=first.now, clock_error=-3600, **settings) as second:
        hung.server = second
        run(second, [hung], 520)
    sent = [(page["kind"], page["severity"]) for page in pages(receiver)]
    assert [kind for kind, _ in sent] == ["job", "fleet", "job"] and sent[-1] == ("job", "critical")


@pytest.mark.parametrize("ahead_s", [3, 100, 3600])
def test_a_backlog_from_before_the_nodes_clock_was_corrected_raises_nothing(server, receiver, ahead_s):
    """The agents of the first release take a pulse's age from the wall clock."""
    node = ScriptedNode(server, "gpu-0", job(1))
    node.clock_error = ahead_s
    run(server, [node], 20)
    node.activity, backlog = ["stalled"], []
    for _ in range(40):
        server.now += 10
        backlog.append(node.next_pulse())
    node.activity, node.clock_error = ["working"], 0
    run(server, [node], 10)
    for pulse in backlog:
        server.now += 0.1
        node.push("pulse", replace(pulse, age_s=max(server.now - pulse.at, 0.001)))
        server.work()
    assert (incidents(server), server.items("gpus")[0]["state"]) == ([], "working")


def test_a_pulse_that_is_repeated_minutes_later_changes_nothing(server, receiver):
    node = hang(server, ["stalled"])
    server.now += 300
    old = replace(node.next_pulse(), uptime_s=1000)
    node.push("pulse", old)
    server.work()
    node.activity = ["working"]
    server.now += 120
    for pulse in (replace(node.next_pulse(), uptime_s=1120), old):
        node.push("pulse", pulse)
        server.now += 10
        server.work()
    assert (states(server, "job"), statuses(receiver)) == (["resolved"], ["firing", "resolved"])


# Late and buried events


def test_a_critical_xid_that_waited_in_the_spool_pages(server, receiver):
    (node,) = spread(server, [1])
    waiting = EventsMessage(**node.header(), events=(xid(48, "critical", 0),))
    leap(server, [node], 4000)
    for _ in range(2):
        node.push("events", waiting)
        run(server, [node], 10)
    assert [page["verdict"] for page in pages(receiver)] == ["faulted"]


def test_an_old_xid_in_the_log_pages_only_if_the_agent_was_down_for_it(server, receiver):
    (node,) = spread(server, [2])
    before_the_install, while_down = server.now - 86_400, server.now + 100
    leap(server, [node], 7200)
    for _ in range(2):  # an agent with no saved position reads the whole log again
        node.report(xid(48, "critical", 0, at=before_the_install), xid(48, "critical", 1, at=while_down))
        run(server, [node], 10)
        leap(server, [node], 3600)
    assert [page["gpu"] for page in pages(receiver)] == ["GPU-gpu-0-1"]


@pytest.mark.parametrize("severity", ["warning", "critical"])
def test_a_critical_xid_after_a_flood_of_others_pages_and_names_its_rank(server, receiver, severity):
    noisy, node = (
        ScriptedNode(server, "gpu-0", [None, *job(3)[:2]]),
        ScriptedNode(server, "gpu-1", job(3)[2:]),
    )
    run(server, [noisy, node], 20)
    for _ in range(3):
        noisy.report(*[xid(31, severity, 0, pid=999)] * 500)
    server.work()
    leap(server, [noisy, node], 200 * (severity == "critical") + 10)
    noisy.report(xid(48, "critical", 2))
    set_all([noisy, node], "stalled")
    noisy.activity[0] = "idle"
    run(server, [noisy, node], 40)
    assert (pages(receiver)[-1]["gpu"], "Xid 48" in pages(receiver)[-1]["summary"]) == ("GPU-gpu-0-2", True)
    assert (the(server)["suspect"]["rank"], the(server)["cause"]["kind"]) == (1, "gpu-hardware")


# Maintenance and retirement


@pytest.mark.parametrize(("covered", "paged"), [(2, 1), (3, 0)])
def test_a_hang_does_not_page_once_all_its_nodes_are_in_maintenance(server, receiver, covered, paged):
    nodes = spread(server, [1, 1, 1])
    for node in nodes[:covered]:
        ok(server.call("PUT", f"nodes/{node.node_name}/maintenance", json={"comment": "rack 3"}))
    set_all(nodes, "stalled")
    leap(server, nodes, 400)
    assert len(pages(receiver)) == paged


def test_a_node_in_maintenance_does_not_keep_a_group_open(server, receiver):
    nodes = [ScriptedNode(server, f"gpu-{n}", [None]) for n in range(3)]
    run(server, nodes, 10)
    for seconds in (70, 240):
        leap(server, [], seconds)
    ok(server.call("PUT", "nodes/gpu-2/maintenance", json={"comment": "its power supply"}))
    run(server, nodes[:2], 10)
    assert (states(server, "fleet"), statuses(receiver)) == (["resolved"], ["firing", "resolved"])
    ok(server.call("DELETE", "nodes/gpu-2/maintenance"))
    run(server, nodes[:2], 10)
    assert pages(receiver)[-1]["node"] == "gpu-2"


def test_a_node_that_has_left_retires_after_a_week_or_as_its_rule_says(server, receiver):
    ok(
        server.call(
            "POST", "rules", json={"name": "a", "match": {"labels": {"pool": "spot"}}, "retire_after_s": 240}
        )
    )
    spot = ScriptedNode(server, "spot", job(1), labels={"pool": "spot"})
    nodes = [spot, ScriptedNode(server, "owned", [None]), ScriptedNode(server, "repaired", [None])]
    run(server, nodes, 10)
    run(server, nodes[1:], 240)
    assert ([each["name"] for each in server.items("nodes")], receiver.messages) == (
        ["owned", "repaired"],
        [],
    )
    assert server.items("jobs", running=True) == []
    ok(server.call("PUT", "nodes/repaired/maintenance", json={"comment": "away", "duration_s": 30 * 86_400}))
    leap(server, [], 6 * 86_400)
    assert len(server.items("nodes")) == 2
    leap(server, [], 86_400)
    assert [each["name"] for each in server.items("nodes")] == ["repaired"]
    assert [each["node"] for each in incidents(server, state="open")] == ["repaired"]
    run(server, [spot], 20)
    assert [each["node"] for each in server.items("gpus")] == ["spot", "repaired"]


# What a page says


@pytest.mark.parametrize("fault", ["lost", "silent", "xid"])
def test_the_page_for_a_failure_under_a_job_names_the_job_and_its_user(server, receiver, fault):
    nodes = spread(server, [2, 2], user="vision")
    if fault == "xid":
        nodes[1].report(xid(48, "critical", 0))
    nodes[1].activity[0], nodes[1].silent = "lost" if fault == "lost" else "working", fault == "silent"
    run(server, nodes, 10)
    leap(server, nodes, 300)
    (page,) = pages(receiver)
    assert "It ran job 4410 of vision." in page["summary"]
    assert (page["job_name"], page["user"], page["suspect"]["rank"]) == ("4410", "vision", 2)
    assert (page["cause"]["domain"], page["cause"]["suspects"][0]["node"]) == ("node", "gpu-1")
    assert len(incidents(server, job_id=page["job_id"])) == (fault != "silent")


@pytest.mark.parametrize("after_s", [10, 80])
def test_a_job_stays_with_its_lost_gpu_through_maintenance_and_an_agents_restart(server, receiver, after_s):
    nodes = spread(server, [2, 2])
    ok(server.call("PUT", "nodes/gpu-1/maintenance", json={"comment": "firmware"}))
    set_all(nodes, "stalled")
    nodes[1].activity[0] = "lost"
    run(server, nodes, after_s)
    nodes[1].processes[0] = None  # a new agent cannot ask a lost GPU for its processes
    nodes[1].restart_agent()
    run(server, nodes, 140 - after_s)
    ok(server.call("DELETE", "nodes/gpu-1/maintenance"))
    run(server, nodes, 200)
    assert [page["kind"] for page in pages(receiver)] == ["gpu"]


@pytest.mark.parametrize(("idle_before_s", "paged"), [(0, "node"), (800, "job")])
def test_an_idle_job_follows_a_silent_node_only_if_it_stopped_with_it(server, receiver, idle_before_s, paged):
    nodes = spread(server, [2, 2])
    set_all(nodes, "idle")
    run(server, nodes, 10)
    leap(server, nodes, idle_before_s + 10)
    run(server, nodes[:1], 900 - idle_before_s)
    assert [page["kind"] for page in pages(receiver)] == [paged]


def test_a_rules_page_after_holds_for_a_stuck_job_too(server, receiver):
    ok(server.call("POST", "rules", json={"name": "research", "page_after_s": 600}))
    node = hang(server, ["stalled"], "auto")
    node.answer(100, findings("stuck"))
    leap(server, [node], 560)
    assert (the(server)["verdict"], pages(receiver)) == ("stuck", [])
    run(server, [node], 10)
    assert len(pages(receiver)) == 1


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"match": {"job": "a"}, "silent_after_s": 9}, "is about a node"),
        ({"match": {"kernel": "gemm*"}, "suspect_after_s": 9}, "before any capture"),
    ],
)
def test_a_rule_that_could_never_apply_is_refused_with_the_reason(server, rule, reason):
    response = server.call("POST", "rules", json={"name": "a"} | rule)
    assert (response.status_code, reason in response.json()["error"]["message"]) == (422, True)


# Resolving by hand


def test_what_an_operator_resolves_stays_closed_until_it_has_ended_and_come_back(server, receiver):
    node = hang(server, ["stalled"])
    leap(server, [node], 300)
    path, note = "incidents/1/resolution", {"note": "the owner is debugging it"}
    assert server.call("POST", path, server.token("viewer"), json=note).status_code == 403
    assert server.call("POST", path, json={"note": ""}).status_code == 422
    resolved = ok(server.call("POST", path, json=note))
    assert resolved["timeline"][-1]["text"] == "admin resolved it: the owner is debugging it"
    assert server.items("audit")[0]["action"] == "incident.resolved"
    assert server.call("POST", path, json=note).status_code == 409
    leap(server, [node], 1000)
    assert (states(server, "job"), statuses(receiver)) == (["resolved"], ["firing", "resolved"])
    pause(server, [node], "stalled", 10)
    pause(server, [node], "stalled", 300)
    assert len(pages(receiver)) == 2


def test_a_new_fault_pages_after_an_operator_has_resolved_the_last(server, receiver):
    (node,) = spread(server, [1])
    for number in (1, 2):
        node.report(xid(48, "critical", 0))
        server.work()
        ok(server.call("POST", f"incidents/{number}/resolution", json={"note": "reset"}))
        server.work()
    assert statuses(receiver) == ["firing", "resolved"] * 2

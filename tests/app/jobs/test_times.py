"""Where the time went. With 18 GPUs, 200 s are one GPU-hour."""

from dataclasses import replace

import pytest

from tests.scripted import ScriptedNode, job, run
from tests.timelines import set_all, spread
from wavewatch.app.jobs.times import WEEK_S, monday_of

pytestmark = pytest.mark.synthetic
NOTHING = dict.fromkeys(("working", "slow", "paused", "hung", "held_idle", "unknown"), 0)


def pass_time(server, nodes, seconds):
    for _ in range(seconds // 20):
        server.now += 10
        run(server, nodes, 10)


def hours(spent, **expected):
    assert {kind: spent[kind] for kind in NOTHING} == pytest.approx(NOTHING | expected, abs=0.16)


def test_a_stall_is_a_pause_with_its_cause_until_it_alerts(server):
    nodes = spread(server, [18], user="ada")
    pass_time(server, nodes, 180)
    nodes[0].activity = ["idle"] + ["stalled"] * 17
    pass_time(server, nodes, 100)
    set_all(nodes, "working")
    pass_time(server, nodes, 100)
    spent = server.get("jobs/1")["gpu_hours"]
    hours(spent, working=1.5, paused=0.5)
    assert list(spent["pauses"]) == ["rank-absent"]

    set_all(nodes, "stalled")
    pass_time(server, nodes, 400)
    spent = server.get("jobs/1")["gpu_hours"]
    hours(spent, working=1.5, paused=0.5, hung=2)
    for by, name in [("fleet", None), ("user", "ada"), ("job", "4410"), ("week", "2027-01-11")]:
        job = {"job_id": 1, "user": "ada"} if by == "job" else {"job_id": None, "user": None}
        assert server.items("reports/gpu-hours", by=by) == [
            {"name": name, "origin": "simulated", "gpu_hours": spent} | job
        ]
    assert server.items("reports/gpu-hours", user="bob") == []


def test_a_job_that_ends_in_its_stall_has_hung(plain):
    (node,) = nodes = spread(plain, [18])
    set_all(nodes, "stalled")
    pass_time(plain, nodes, 200)
    node.processes = [None] * 18
    pass_time(plain, nodes, 40)
    hours(plain.get("jobs/1")["gpu_hours"], hung=1)


def test_a_job_that_never_uses_its_gpus_is_listed(server):
    node = ScriptedNode(server, "gpu-0", job(18))
    set_all([node], "idle")
    pass_time(server, [node], 200)
    assert server.items("reports/idle-jobs") == []
    pass_time(server, [node], 200)
    (listed,) = server.items("reports/idle-jobs")
    assert (listed["name"], listed["gpus"], listed["has_worked"]) == ("4410", 18, False)
    assert server.items("jobs")[0]["held_idle_s"] == listed["idle_s"] == pytest.approx(400, abs=30)
    assert server.get("fleet/losses")["gpus_held_idle"] == 18
    hours(server.get("jobs/1")["gpu_hours"], held_idle=2)

    set_all([node], "working")
    pass_time(server, [node], 20)
    assert (server.items("reports/idle-jobs"), server.get("fleet/losses")["gpus_held_idle"]) == ([], 0)


def test_each_week_has_its_own_part_and_a_silent_node_does_not_work(plain):
    plain.now = monday_of(plain.now) + WEEK_S - 220
    nodes = spread(plain, [18])
    pass_time(plain, nodes, 380)
    nodes[0].silent = True
    pass_time(plain, nodes, 220)
    this_week, last_week = plain.items("reports/gpu-hours", by="week")
    hours(last_week["gpu_hours"], working=1)
    hours(this_week["gpu_hours"], working=1, unknown=1)
    assert plain.items("reports/gpu-hours", by="week", weeks=1) == [this_week]


def test_two_users_jobs_with_one_name_are_counted_apart(plain):
    ranks = [replace(each, job="name:train") for each in job(18)]
    nodes = [
        ScriptedNode(plain, user, [replace(each, user=user) for each in ranks]) for user in ("ada", "bob")
    ]
    set_all(nodes[1:], "idle")
    pass_time(plain, nodes, 220)
    bob, ada = plain.items("reports/gpu-hours", by="user")
    hours(ada["gpu_hours"], working=1)
    hours(bob["gpu_hours"], held_idle=1)

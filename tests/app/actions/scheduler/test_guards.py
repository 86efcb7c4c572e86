"""When wavewatch drains, resumes and restarts, and when it must not."""

import pytest
from playwright.sync_api import expect

from tests.app.metrics.test_metrics import get as get_metrics
from tests.browser import PHONE, assert_accessible, assert_fits, browse, chromium, click  # noqa: F401
from tests.kubernetes import output
from tests.looks import findings
from tests.simulation import Simulation
from tests.timelines import action_states, incidents, ok, pages, set_all, the, xid
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.app.ingest.actions import RETRY_AFTER_S

pytestmark = pytest.mark.synthetic
RESET = {"action": "Reset the GPU."}


def lose(*nodes):
    for node in nodes:
        node.activity[0] = "lost"


def hang(fleet, nodes, seconds=330):
    set_all(nodes, "stalled")
    fleet.wait(30)
    fleet.leap(seconds - 30)
    fleet.wait(20)


def end(fleet, nodes):
    for node in nodes:
        node.processes[0], node.activity[0] = None, "idle"
    fleet.wait(20)


def test_nothing_is_done_until_an_admin_turns_it_on_and_a_dry_run_only_shows_it(on_both):
    fleet, server = on_both, on_both.server
    (willing,), (unwilling,) = fleet.add(1), fleet.add(1, allowed=())
    (simulated,) = fleet.add(1, origin="simulated")
    lose(willing, unwilling, simulated)
    fleet.wait(30)
    assert fleet.actions() == []

    fleet.set(drain="dry-run", most_drained_percent=100)
    fleet.wait(30)
    assert (fleet.actions(), fleet.api.cordoned()) == ([("drain", "dry-run")] * 3, [])

    fleet.set(drain="on")
    fleet.wait(30)
    assert fleet.api.cordoned() == server.get("actions/status")["drained_nodes"] == ["gpu-0"]
    assert [fleet.told(each["id"]) for each in sorted(incidents(server), key=lambda each: each["node"])] == [
        [
            "Dry run: node gpu-0 would be drained. Its fault needs a reboot.",
            "Node gpu-0 is to be drained. Its fault needs a reboot.",
            "Node gpu-0 is drained. It is cordoned, and has the condition GpuFault.",
        ],
        [
            "Dry run: node gpu-1 would be drained. Its fault needs a reboot. "
            "But its agent does not run with --actions drain.",
            "Node gpu-1 is not drained: its agent does not run with --actions drain.",
        ],
        ["Dry run, since it is simulated: node gpu-2 would be drained. Its fault needs a reboot."],
    ]

    for node in fleet.nodes:
        node.reboot()
    fleet.wait(100)
    assert fleet.api.cordoned() == ["gpu-0"], "it has not been healthy for long"
    fleet.wait(100)
    assert fleet.api.cordoned() == []
    assert sorted(fleet.actions(kind="resume")) == [("resume", "done"), ("resume", "dry-run")]
    assert fleet.actions(state="held") == []


def test_a_jobs_bug_and_a_silenced_fault_drain_nothing(fleet):
    fleet.set(drain="on", most_drained_percent=100)
    buggy, silenced = fleet.add(2)
    fleet.start_job([buggy])
    buggy.report(xid(13, "warning", 0, pid=1000, action="Look for a bug in the job."))
    ok(fleet.server.call("PUT", "nodes/gpu-1/maintenance", json={"comment": "repair"}))
    lose(silenced)
    hang(fleet, [buggy])
    assert {each["kind"] for each in incidents(fleet.server)} == {"job", "gpu"}
    assert (fleet.actions(), fleet.api.cordoned()) == ([], [])


def test_100_nodes_that_fail_together_stop_all_actions_and_never_pass_the_share(fleet, receiver):
    server = fleet.server
    fleet.add(100)
    fleet.set(drain="on", restart="on", most_drained_percent=5)
    lose(*fleet.nodes[:3])
    fleet.wait(20)
    lose(*fleet.nodes)
    fleet.wait(50)
    assert len(fleet.api.cordoned()) == 3
    (stop,) = [each for each in pages(receiver) if each["check"] == "actions-stopped"]
    assert stop["summary"].startswith("All actions are stopped: 100 of 100 nodes have failed")
    assert "wavewatch_actions_stopped 1\n" in get_metrics(server).text

    ok(server.call("POST", f"incidents/{stop['id']}/resolution", json={"note": "seen"}))
    fleet.leap(1000)
    assert len(fleet.api.cordoned()) == 3, "only an admin lifts the stop"
    assert ok(server.call("DELETE", "actions/stop"))["stopped_because"] is None
    fleet.wait(20)
    assert len(fleet.api.cordoned()) == 5
    held = {each["detail"] for each in server.items("actions", state="held")}
    assert held == {"at most 5 nodes may be drained at once, for a limit of 5%"}
    assert len([each for each in pages(receiver) if each["check"] == "actions-stopped"]) == 1


def test_ten_jobs_that_hang_together_stop_all_actions(fleet):
    nodes = fleet.add(20)
    fleet.set(restart="on", restart_after_s=60)
    for n in range(10):
        fleet.start_job(nodes[2 * n : 2 * n + 2], f"train-{n}", WAVEWATCH_ON_HANG="restart")
    hang(fleet, nodes)
    assert fleet.server.get("actions/status")["stopped_because"].startswith("10 of 10 jobs have hung")
    assert fleet.api.evicted("team") == []


def test_ten_jobs_with_bugs_of_their_own_are_no_fault_of_the_fleet(plain):
    ok(plain.call("PATCH", "actions/settings", json={"restart": "dry-run", "restart_after_s": 60}))
    ok(plain.call("POST", "rules", json={"name": "all", "on_hang": "restart"}))
    bugs = ["deadlock"] * 6 + ["missed-barrier"] * 4  # too few of either for a group
    jobs = [build(bug, 8, n, plain.now + 60, first_node=n + 1) for n, bug in enumerate(bugs)]
    Simulation(plain, sum(jobs[1:], jobs[0])).run(300)
    assert action_states(plain) == [("restart", "dry-run")] * 10


def test_a_request_that_no_node_has_started_is_withdrawn_when_actions_are_turned_off(fleet):
    (node,) = fleet.add(1)
    fleet.set(drain="on")
    node.deaf = True
    lose(node)
    fleet.wait(30)
    assert node.offered
    fleet.set(drain="off")
    node.act()
    assert (fleet.actions(), fleet.api.cordoned()) == ([("drain", "withdrawn")], [])


def test_an_admin_who_resumes_or_takes_over_a_node_has_the_last_word(fleet, cluster):
    fleet.set(drain="on", most_drained_percent=100)
    lose(*fleet.add(2))
    fleet.wait(30)
    output(cluster.kubectl("uncordon", "gpu-0", "gpu-1"))
    output(cluster.kubectl("cordon", "gpu-1"))
    fleet.wait(90)
    assert (fleet.api.cordoned(), fleet.server.get("actions/status")["drained_nodes"]) == (["gpu-1"], [])
    for node in fleet.nodes:
        node.reboot()
    fleet.wait(200)
    assert (fleet.api.cordoned(), fleet.actions()) == (["gpu-1"], [("drain", "done")] * 2)
    lose(fleet.nodes[0])
    fleet.wait(30)
    assert fleet.api.cordoned() == ["gpu-0", "gpu-1"], "a new fault drains it again"


def test_a_fault_that_has_only_expired_waits_for_an_operator_in_the_browser(fleet, browse):  # noqa: F811
    (node,) = fleet.add(1)
    page = browse(fleet.server)
    page.get_by_role("link", name="Actions").click()
    expect(page.locator("main")).to_contain_text("Actions are off")
    page.get_by_role("link", name="Change the settings").click()
    page.get_by_label("Drain and resume").select_option("on")
    page.get_by_label("Most restarts").fill("2.5")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Enter a whole number")
    assert "422" in page.errors.pop()
    assert_accessible(page)
    page.get_by_label("Most restarts").fill("2")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".stats")).to_contain_text("Drained nodes0, limit 1")

    node.report(xid(95, "critical", 0, **RESET))
    fleet.wait(30)
    fleet.leap(3700)
    fleet.leap(200)
    assert (the(fleet.server, "gpu")["resolution"], fleet.api.cordoned()) == ("expired", ["gpu-0"])
    page = browse(fleet.server, "operator")
    page.goto("/actions")
    assert_accessible(page)
    page.set_viewport_size(PHONE)
    assert_fits(page)
    page.get_by_role("link", name="gpu-0").first.click()
    expect(page.locator("main")).to_contain_text("has only stopped reporting the fault")
    page.get_by_role("button", name="Resume…").click()
    click(page, "Resume the node")
    expect(page.locator("main")).to_contain_text("Operator asks for it")
    fleet.wait(10)
    assert fleet.api.cordoned() == []
    assert fleet.server.call("DELETE", "nodes/gpu-0/drain").status_code == 409
    assert fleet.server.items("audit", action="action.done")[0]["actor"] == "operator"


def test_a_node_that_keeps_failing_stays_drained(fleet):
    (node,) = fleet.add(1)
    fleet.set(drain="on")
    for _ in range(3):
        lose(node)
        fleet.wait(30)
        node.reboot()
        for _ in range(3):
            fleet.leap(330)
    assert fleet.api.cordoned() == ["gpu-0"]
    assert "3 times in 24 hours" in fleet.server.get("nodes/gpu-0/maintenance")["resume"]["detail"]


def test_a_failure_is_told_and_tried_again_and_a_lost_result_repeats_nothing(fleet):
    failing, mute = fleet.add(2)
    fleet.set(drain="on", most_drained_percent=100)
    fleet.api.remove("nodes/gpu-0")
    mute.mute = True
    lose(failing, mute)
    fleet.wait(40)
    assert (fleet.api.cordoned(), fleet.actions(node="gpu-1")) == (["gpu-1"], [("drain", "started")])
    mute.mute = False
    for wait_s in RETRY_AFTER_S:
        fleet.leap(max(wait_s, 30))
    assert sorted(fleet.actions()) == [("drain", "done"), ("drain", "failed")]
    uid = fleet.api.get("nodes/gpu-1").json()["metadata"]["uid"]
    assert [each["involvedObject"]["uid"] for each in fleet.api.all("namespaces/default/events")].count(
        uid
    ) == 1
    failure = 'Node gpu-0 could not be drained: Kubernetes answers 404: nodes "gpu-0" not found.'
    (incident,) = incidents(fleet.server, node="gpu-0")
    assert fleet.told(incident["id"])[1:] == [f"{failure} Another try follows in 5 s.", failure]
    assert len(fleet.server.items("audit", action="action.failed")) == 2


def test_a_job_is_restarted_after_the_set_time_and_only_a_few_times(on_both):
    fleet, nodes = on_both, on_both.add(2)
    fleet.set(restart="on", restart_after_s=600, most_restarts=2)
    for run in range(3):
        fleet.start_job(nodes, "; scancel -u root", WAVEWATCH_ON_HANG="restart")
        hang(fleet, nodes)
        assert len(fleet.api.evicted("team")) == 2 * run, "it may yet go on"
        hang(fleet, nodes, 300)
        last = incidents(fleet.server)[0]
        end(fleet, nodes)
    assert fleet.api.evicted("team") == ["pod-1-0", "pod-1-1", "pod-2-0", "pod-2-1"]
    assert fleet.told(last["id"]) == [
        "Job ; scancel -u root is not restarted: it has been restarted 2 times in 24 hours."
    ]


@pytest.mark.parametrize(
    ("asked", "rule", "expected"),
    [
        ({}, None, []),
        ({}, "cancel", ["cancel"]),
        ({"WAVEWATCH_ON_HANG": "Requeue"}, "cancel", ["restart"]),
        ({"WAVEWATCH_ON_HANG": "nevr"}, "restart", []),
        ({"WAVEWATCH_ON_HANG": "restart"}, "never", []),
        ({"WAVEWATCH_ON_HANG": "restart", "service": True}, None, []),
    ],
)
def test_the_job_or_a_rule_must_ask_and_either_can_refuse(fleet, asked, rule, expected):
    nodes = fleet.add(2)
    fleet.set(restart="on")
    effects = {"on_hang": rule, "restart_after_s": 60, "profile": "service" if "service" in asked else None}
    ok(fleet.server.call("POST", "rules", json={"name": "all"} | effects))
    fleet.start_job(nodes, **{name: value for name, value in asked.items() if name != "service"})
    hang(fleet, nodes)
    assert incidents(fleet.server) and fleet.actions() == [(kind, "done") for kind in expected] * 2


def test_every_node_of_a_job_must_allow_it_and_an_acknowledgement_holds_it(fleet):
    nodes = fleet.add(1) + fleet.add(1, allowed=("drain",))
    fleet.set(restart="on", restart_after_s=60)
    fleet.start_job(nodes, WAVEWATCH_ON_HANG="restart")
    hang(fleet, nodes)
    ok(fleet.server.call("PUT", "incidents/1/acknowledgement"))
    fleet.wait(10)
    assert fleet.api.evicted("team") == []
    assert fleet.told(1) == [
        "Job train is not restarted: the agent of gpu-1 does not run with --actions restart.",
        "Job train is not restarted: admin has acknowledged the incident.",
    ]


def test_a_job_that_goes_on_before_its_node_starts_is_spared(fleet):
    nodes = fleet.add(2)
    fleet.set(restart="on", restart_after_s=60)
    fleet.start_job(nodes, WAVEWATCH_ON_HANG="restart")
    for node in nodes:
        node.deaf = True
    hang(fleet, nodes)
    offered = nodes[0].offered
    set_all(nodes, "working")
    fleet.wait(10)
    nodes[0].offered = offered
    nodes[0].act()
    fleet.wait(10)
    assert offered and (fleet.actions(), fleet.api.evicted("team")) == ([("restart", "withdrawn")] * 2, [])


def test_a_stuck_job_is_restarted_at_once_but_only_when_its_evidence_is_stored(fleet):
    nodes = fleet.add(2)
    fleet.set(restart="on")
    fleet.start_job(nodes, WAVEWATCH_ON_HANG="restart")
    hang(fleet, nodes, 90)
    for node in nodes:
        ok(fleet.server.call("POST", f"nodes/{node.node_name}/processes/{node.processes[0].pid}/captures"))
    nodes[0].answer(1000, findings("stuck"))
    fleet.wait(60)
    assert (the(fleet.server)["verdict"], fleet.actions()) == ("stuck", [])
    nodes[1].answer(1001, findings("waiting"))
    fleet.wait(20)
    assert fleet.api.evicted("team") == ["pod-1-0", "pod-1-1"]


def test_a_job_on_a_lost_gpu_is_restarted_once_its_node_is_cordoned(fleet):
    nodes = fleet.add(2)
    fleet.set(drain="on", restart="on")
    fleet.start_job(nodes, WAVEWATCH_ON_HANG="restart")
    nodes[0].activity[0], nodes[1].activity[0], nodes[0].deaf = "lost", "stalled", True
    fleet.wait(150)
    assert fleet.actions() == [("drain", "requested")]
    nodes[0].deaf = False
    fleet.wait(30)
    assert (fleet.api.cordoned(), fleet.api.evicted("team")) == (["gpu-0"], ["pod-1-0", "pod-1-1"])
    assert "train" not in fleet.api.get("nodes/gpu-0").text


def test_a_disruption_budget_holds(fleet, cluster):
    nodes = fleet.add(2)
    budget = ("-n", "team", "poddisruptionbudget", "all")
    output(cluster.kubectl("create", *budget, "--selector=of=job", "--min-available=2"))
    fleet.set(restart="on", restart_after_s=60)
    fleet.start_job(nodes, WAVEWATCH_ON_HANG="restart")
    hang(fleet, nodes)
    output(cluster.kubectl("delete", *budget))
    assert fleet.api.evicted("team") == [] and "disruption budget" in fleet.told(1)[1]

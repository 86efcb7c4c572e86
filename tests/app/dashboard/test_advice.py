"""What an incident says first, to an operator and to the job's owner."""

import pytest

from tests.app.dashboard.hangs import read, stalled_node
from tests.browser import PHONE, assert_accessible, assert_fits
from tests.looks import findings
from tests.scripted import run
from tests.simulation import simulate

pytestmark = pytest.mark.synthetic


def story(site, incident, token=None):
    return site.call("GET", f"incidents/{incident['id']}/story", token).json()


def with_cause(simulation, kind):
    def found():
        return [each for each in simulation.incidents("job") if each["cause"]["kind"] == kind]

    return simulation.run_until(found, 600)[0]


def test_a_lost_gpu_gets_one_instruction_and_its_jobs_owner_another(site):
    simulation = simulate(site, "lost-gpu", 2, consent="on-request")
    hang, node = with_cause(simulation, "gpu-hardware"), simulation.truth.node
    owner = site.token("viewer", owners=f"user:{hang['user']}")
    for incident in (hang, simulation.incident("gpu")):
        told = story(site, incident)
        assert told["next_steps"][0] == f"Drain {node}, save its kernel log, and reboot it."
        everything = " ".join((incident["summary"], *told["evidence"], *told["next_steps"])).lower()
        assert (everything.count("reboot"), everything.count("device is gone"), told["to_capture"]) == (
            1,
            1,
            None,
        )
        assert (
            story(site, incident, owner)["next_steps"][0]
            == f"Restart your job on other nodes: {node} has a fault."
        )


def test_a_job_on_a_silent_node_is_not_told_to_capture_a_healthy_one(site):
    simulation = simulate(site, "silent-node", 16, consent="on-request", interval_s=30)
    incident, node = with_cause(simulation, "node-down"), simulation.truth.node
    told = story(site, incident)
    assert told["next_steps"][0] == f"Check that {node} has power and answers on the network."
    assert told["evidence"][0].endswith(f" on {node}, the suspect node: silent")
    assert told["to_capture"] is None and "capture" not in " ".join(told["evidence"] + told["next_steps"])
    assert "Attach and capture" not in read(site, f"/incidents/{incident['id']}")


def test_an_idle_service_is_left_alone(site):
    simulation = simulate(site, "idle-service", 2, consent="on-request", interval_s=30)
    told = story(site, with_cause(simulation, "unknown"))
    assert told["next_steps"][0] == "Do nothing: a service waits like this between requests."
    assert told["to_capture"] is None and "restart" not in " ".join(told["next_steps"]).lower()


def test_a_bug_is_still_to_be_fixed_once_its_job_has_ended(site):
    node = stalled_node(site, user="ann")
    site.call("POST", "nodes/gpu-07/processes/101/captures")
    node.answer(101, findings("stuck"))
    node.processes, node.activity = [None, None], ["idle", "idle"]
    run(site, [node], 60)
    assert site.get("incidents/1")["resolution"] == "ended-while-stalled"
    owner = site.token("viewer", owners="user:ann")
    assert story(site, {"id": 1}, owner)["next_steps"] == ["Fix the kernel that hangs at gemm.cu:7."]


def test_a_kernel_keeps_its_case_and_its_evidence_names_the_rank(site):
    node = stalled_node(site)
    site.call("POST", "nodes/gpu-07/processes/101/captures")
    node.answer(101, findings("waiting"))
    for path in ("/incidents/1", "/captures/1", "/captures/1/dispatches/0", "/api/v1/incidents/1/report"):
        text = read(site, path)
        assert "ncclDevKernel" in text and "NcclDevKernel" not in text, path
    assert any(
        each.startswith("rank 1 (gpu-07") and "capture: the collective" in each
        for each in story(site, {"id": 1})["evidence"]
    )


def test_a_phones_first_screen_says_what_why_whose_and_what_to_do(site, browse):
    simulation = simulate(site, "missed-cluster-barrier", 4, seed=5)
    incident, truth = with_cause(simulation, "kernel-hang"), simulation.truth
    told = story(site, incident)["evidence"]
    assert [each.split(" (")[0] for each in told[:2]] == [f"rank {truth.rank}"] * 2
    assert "the suspect: " in told[0] and "in its capture: " in told[1] and "stalled ranks: " in told[2]

    page = browse(site, viewport=PHONE, color_scheme="dark")
    page.goto(f"/incidents/{incident['id']}")
    for text in (
        "has been stuck",
        "A kernel hangs",
        incident["user"],
        "Ask the job's owner to fix the kernel",
    ):
        box = page.locator(".verdict").get_by_text(text).first.bounding_box()
        assert box["y"] + box["height"] <= PHONE["height"], text
    assert page.get_by_text("what NVIDIA calls a warp").count() == 1
    assert_fits(page)
    assert_accessible(page)

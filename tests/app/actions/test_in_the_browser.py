"""The forms and buttons, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.agents.context.nccl_job import report
from tests.browser import PHONE, assert_accessible, assert_fits, browse, chromium, click, confirm  # noqa: F401
from tests.scripted import run
from tests.timelines import hang, leap, ok, spread, the
from wavewatch.formats.nccl_ras import parse_status
from wavewatch.model.host import Communicator, HostContext, PythonFrame, PythonThread
from wavewatch.model.messages import CaptureMessage

pytestmark = pytest.mark.synthetic
MARKUP = "<img src=x onerror=alert(1)>"


def test_an_incident_shows_the_stack_and_the_counts_and_is_handled_by_clicks(plain, browse):  # noqa: F811
    node = hang(plain, ["stalled", "idle"], "auto")
    counts = parse_status(report([3, 2], [100, 101]).encode())
    frames = (
        PythonFrame(function=MARKUP, file="/usr/lib/python3.11/queue.py", line=171),
        PythonFrame(function="next_batch", file="/job/train.py", line=88),
    )
    host = HostContext(
        python_threads=(PythonThread(name="MainThread", frames=frames),),
        peers=counts.peers,
        communicators=(Communicator(id="0xab", size=2, groups=counts.communicators[0].groups, steady=True),),
    )
    request = next(
        each
        for each in plain.call("GET", "agent/requests", node.token).json()["requests"]
        if each["pid"] == 101
    )
    node.push(
        "capture", CaptureMessage(**node.header(), request=request["id"], failure="no cuda-gdb", host=host)
    )
    plain.work()
    assert the(plain)["summary"].endswith(
        "1 rank waits in AllReduce; rank 1 (gpu-0, GPU 1) is not in it: it runs no kernel,"
        " and its Python is in next_batch (train.py:88)."
    )
    page = browse(plain)
    page.goto(f"/incidents/{the(plain)['id']}")
    expect(page.get_by_label("Python stack of MainThread")).to_contain_text(MARKUP)
    expect(page.get_by_label("NCCL communicators")).to_contain_text("2 AllReduce")
    assert_accessible(page)
    click(page, "Acknowledge")
    click(page, "Take the acknowledgement back")
    confirm(page, "Alert now", "Send the alert")
    confirm(page, "Ignore this workload for 7 days", "Ignore it")
    kinds = [entry["kind"] for entry in plain.get(f"incidents/{the(plain)['id']}")["timeline"]]
    assert kinds[-5:] == ["acknowledged", "unacknowledged", "escalated", "silenced", "resolved"]


def test_a_missing_gpu_is_accepted_with_a_note(plain, browse):  # noqa: F811
    (node,) = spread(plain, [2])
    run(plain, [], 60)
    node.missing = {1}
    node.reboot()
    run(plain, [node], 10)
    page = browse(plain)
    page.goto(f"/incidents/{the(plain, 'gpu')['id']}")
    expect(page.get_by_text("the power of the GPU at 0000:02:00.0")).to_be_visible()
    page.get_by_role("button", name="Accept the new GPU count…").click()
    page.get_by_label("Why").fill(MARKUP)
    assert_accessible(page)
    click(page, "Resolve the incident")
    expect(page.locator(".timeline")).to_contain_text(f"admin resolved it: {MARKUP}")
    run(plain, [node], 20)
    assert the(plain, "gpu")["resolution"] == "by-operator"


def test_rules_and_silences_are_added_changed_and_ended(plain, browse):  # noqa: F811
    page = browse(plain)
    page.goto("/rules")
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_label("Node labels").fill("rack=r01, zone=e*")
    page.get_by_label("Stall: alert after").fill("1800")
    click(page, "Add the rule")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Automatic captures").select_option("no")
    assert_accessible(page)
    click(page, "Save the rule")
    (rule,) = plain.items("rules")
    assert (rule["name"], rule["page_after_s"], rule["capture"]) == (MARKUP, 1800, False)
    assert rule["match"]["labels"] == {"rack": "r01", "zone": "e*"}
    confirm(page, "Remove", "Remove the rule")

    page.goto("/silences?job=4410")
    page.get_by_label("Why").fill("a known fault")
    click(page, "Add the silence")
    assert [each["match"]["job"] for each in plain.items("silences", expired=False)] == ["4410"]
    assert_accessible(page)
    confirm(page, "End the silence", "End it now")
    assert plain.items("rules") == plain.items("silences", expired=False) == []


def test_a_node_is_put_in_maintenance_and_retired(plain, browse):  # noqa: F811
    node = hang(plain, ["stalled"])
    node.silent = True
    leap(plain, [node], 100)
    page = browse(plain)
    page.goto("/nodes/gpu-0")
    page.get_by_role("button", name="Put in maintenance").click()
    page.get_by_label("Why").fill("new fans")
    click(page, "Start the maintenance")
    expect(page.get_by_text("put it in maintenance")).to_contain_text("new fans")
    confirm(page, "End the maintenance", "End it now")
    page.get_by_role("button", name="Retire…").click()
    click(page, "Retire the node")
    assert the(plain, "node")["resolution"] == "retired"


def test_a_viewer_on_a_phone_reads_all_and_is_offered_no_change(plain, browse):  # noqa: F811
    hang(plain, ["stalled"] * 8)
    ok(plain.call("POST", "rules", json={"name": "x" * 300, "capture": False}))
    page = browse(plain, "viewer", viewport=PHONE)
    for path in (
        f"/incidents/{the(plain)['id']}",
        "/nodes/gpu-0",
        "/rules",
        "/silences",
        "/lost-hours?by=job",
    ):
        page.goto(path)
        assert page.locator("main form[method=post]").count() == 0
        assert_fits(page)
    expect(page.get_by_role("row").last).to_contain_text("4410")
    assert_accessible(page)


def test_an_admin_deletes_a_resolved_incidents_evidence(plain, browse):  # noqa: F811
    node = hang(plain, ["stalled"])
    node.activity = ["working"]
    leap(plain, [node], 10)
    path = f"incidents/{the(plain)['id']}"
    assert plain.get(path)["ranks"]
    page = browse(plain)
    page.goto(f"/{path}")
    page.get_by_text("Delete the evidence").first.click()
    click(page, "Delete it for good")
    assert plain.get(path)["ranks"] == []

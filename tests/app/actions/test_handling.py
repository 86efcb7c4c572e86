"""What operators do with incidents and nodes, and what they read back."""

import csv
import json
import time
from datetime import UTC, datetime

import pytest

from tests.looks import findings
from tests.scripted import ScriptedNode, job, run
from tests.timelines import hang, incidents, leap, ok, pages, set_all, spread, the

pytestmark = pytest.mark.synthetic


def test_an_acknowledged_incident_does_not_page_until_that_is_taken_back(server, receiver):
    node = hang(server, ["stalled"])
    path = f"incidents/{the(server)['id']}/acknowledgement"
    assert server.call("PUT", path, server.token("viewer")).status_code == 403
    assert ok(server.call("PUT", path))["acknowledged_by"] == "admin"
    leap(server, [node], 400)
    assert pages(receiver) == []
    ok(server.call("DELETE", path))
    run(server, [node], 10)
    assert len(pages(receiver)) == 1
    node.activity = ["working"]
    run(server, [node], 10)
    assert server.call("PUT", path).status_code == 409


@pytest.mark.parametrize(("acknowledged", "sent"), [(False, ["warning", "critical"]), (True, ["warning"])])
def test_a_page_that_nobody_acknowledges_escalates_once(plain, receiver, acknowledged, sent):
    ok(plain.call("POST", "rules", json={"name": "a", "severity": "warning", "escalate_after_s": 600}))
    node = hang(plain, ["stalled"])
    leap(plain, [node], 300)
    if acknowledged:
        ok(plain.call("PUT", f"incidents/{the(plain)['id']}/acknowledgement"))
    for seconds in (590, 10, 700):
        leap(plain, [node], seconds)
    assert [page["severity"] for page in pages(receiver)] == sent


def test_an_operator_can_page_at_once(plain, receiver):
    node = hang(plain, ["idle", "stalled"], profile="service")
    for _ in range(2):
        ok(plain.call("POST", f"incidents/{the(plain)['id']}/escalation"))
    leap(plain, [node], 400)
    assert [page["severity"] for page in pages(receiver)] == ["critical"]


def test_a_node_in_maintenance_pages_only_when_that_is_over(server, receiver):
    (node,) = spread(server, [1])
    for comment in ("fans", "new fans"):
        status = ok(server.call("PUT", "nodes/gpu-0/maintenance", json={"comment": comment}))
    node.silent = True
    leap(server, [node], 400)
    assert (status["maintenance"]["comment"], pages(receiver)) == ("new fans", [])
    assert the(server, "node")["held"] == "the node is in maintenance (new fans)"
    assert ok(server.call("DELETE", "nodes/gpu-0/maintenance"))["maintenance"] is None
    run(server, [node], 10)
    assert len(pages(receiver)) == 1


def test_a_retired_node_is_not_waited_for_and_can_return(server):
    node = hang(server, ["stalled", "lost"])
    assert server.call("POST", "nodes/gpu-0/retirement").status_code == 409
    node.silent = True
    leap(server, [node], 100)
    ok(server.call("POST", "nodes/gpu-0/retirement"))
    leap(server, [node], 1000)
    assert incidents(server, state="open") == server.items("gpus") == server.items("jobs", running=True) == []
    assert server.items("nodes") == []
    node.silent = False
    run(server, [node], 10)
    assert server.get("nodes/gpu-0/maintenance")["retired_at"] is None


def test_lost_hours_by_week_job_user_and_node(server):
    server.now = datetime(2027, 1, 24, 23, 29, 40, tzinfo=UTC).timestamp()  # it stalls 30 min before a Monday
    nodes = spread(server, [2, 2], name="=cmd()", user="vision")
    service = ScriptedNode(server, "gpu-9", job(2, "chat", profile="service"))
    set_all([*nodes, service], "stalled")
    nodes[1].activity[0] = "idle"
    service.pulse()
    leap(server, [*nodes, service], 5400)

    def report(by, **more):
        return {
            each["name"]: each["gpu_hours"] for each in server.items("reports/lost-gpu-hours", by=by, **more)
        }

    assert report("week") == {"2027-01-25": 4, "2027-01-18": 2}
    assert (report("user"), report("node"), report("job", weeks=1)) == (
        {"vision": 6},
        {"gpu-1": 6},
        {"=cmd()": 4},
    )
    rows = list(csv.reader(server.call("GET", "reports/lost-gpu-hours.csv?by=job").text.splitlines()))
    assert rows == [
        ["job", "origin", "gpu_hours", "incidents", "job_id", "user"],
        ["'=cmd()", "simulated", "6.0", "1", "1", "vision"],
    ]


def changes(server, last_id=None, **parameters):
    headers = {"Authorization": f"Bearer {server.admin}"} | ({"Last-Event-ID": last_id} if last_id else {})
    answer = server.http.get("/api/v1/incidents/stream", headers=headers, params={"wait_s": 0} | parameters)
    assert answer.headers["content-type"].startswith("text/event-stream")
    fields = [line.split(": ", 1) for line in answer.text.splitlines() if line]
    ids = [value for name, value in fields if name == "id"]
    return [json.loads(value)["kind"] for name, value in fields if name == "data"], ids[-1]


def test_the_stream_resumes_where_it_stopped(server):
    nothing, start = changes(server)
    node = hang(server, ["stalled"], "auto")
    first, middle = changes(server, start)
    node.answer(100, findings("stuck"))
    assert (nothing, first) == ([], ["opened", "capture"])
    assert changes(server, middle)[0] == ["capture", "changed", "paged"]
    assert changes(server)[0] == changes(server, after=0, incident_id=99)[0] == []
    assert server.http.get("/api/v1/incidents/stream").status_code == 401


def test_an_open_stream_gets_a_change_as_it_happens(plain):
    headers = {"Authorization": f"Bearer {plain.admin}"}
    with plain.http.stream("GET", "/api/v1/incidents/stream", headers=headers) as answer:
        hang(plain, ["stalled"])
        line = next(line for line in answer.iter_lines() if line.startswith("data: "))
    assert json.loads(line[6:])["incident"]["verdict"] == "suspected"


def test_a_stream_ends_with_its_token(plain):
    headers = {"Authorization": f"Bearer {plain.token('viewer')}"}
    (viewer,) = [each for each in plain.items("tokens") if each["role"] == "viewer"]
    with plain.http.stream("GET", "/api/v1/incidents/stream?wait_s=30", headers=headers) as answer:
        ok(plain.call("DELETE", f"tokens/{viewer['id']}"))
        time.sleep(0.1)  # for a poll that was under way
        hang(plain, ["stalled"])
        assert [line for line in answer.iter_lines() if line.startswith("data: ")] == []

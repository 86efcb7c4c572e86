"""What a limited caller sees of their own, and may do with it."""

import html
import re

import pytest
from playwright.sync_api import expect

from tests.app.access.shared_cluster import MARKER, Node, anns, event_of, job_id, limited, theirs
from tests.app.delivery.paging import add_channel, page
from tests.app.uploading import send, xid_log
from tests.browser import assert_accessible, browse, chromium
from tests.scripted import job, run
from tests.timelines import incidents, leap, ok, pages, set_all, the, xid

__all__ = ["browse", "chromium"]
pytestmark = pytest.mark.synthetic


def seen(server, token, what, **parameters):
    return ok(server.call("GET", what, token, params=parameters))["items"]


def shared_node(server, activity=None):
    node = Node(server, "gpu-07", [*anns(2, "4410"), *theirs(2, "job")])
    run(server, [node], 20)
    if activity:
        set_all([node], activity)
        run(server, [node], 40)
    return node


def test_a_job_belongs_to_its_user_its_account_and_its_namespace(server):
    owners = {
        "slurm": {"user": "ann", "slurm_account": "vision"},
        "pod": {"user": "root", "pod_namespace": "vision", "pod": "train-0"},
        "bob": {"user": "bob"},
        "nobody's": {},
    }
    run(server, [Node(server, f"gpu-{n}", job(1, name, **owners[name])) for n, name in enumerate(owners)], 10)
    for scope, names in {
        "user:ann": {"slurm"},
        "account:vision": {"slurm"},
        "namespace:vision": {"pod"},
        "namespace:vision user:bob": {"pod", "bob"},
        "user:vision user:Ann account:ann": set(),
        "": set(),
    }.items():
        assert {each["name"] for each in seen(server, limited(server, scope), "jobs")} == names, scope
    assert len(seen(server, server.token("viewer"), "jobs")) == 4
    for scope, pods in {"namespace:vision": ["train-0"], "account:vision": []}.items():
        assert [each["name"] for each in seen(server, limited(server, scope), "search", q="train-")] == pods


def test_a_viewer_probes_and_acknowledges_her_own_and_does_no_more(plain):
    node, ann = shared_node(plain, "stalled"), limited(plain)
    own = job_id(plain, "4410")
    (incident,) = seen(plain, ann, "incidents")
    acknowledged = ok(plain.call("PUT", f"incidents/{incident['id']}/acknowledgement", ann))
    assert (acknowledged["job_id"], acknowledged["acknowledged_by"]) == (own, "viewer")
    assert "agents are too old" in plain.call("POST", f"jobs/{own}/probes", ann).text  # she was let in
    refused = [f"incidents/{incident['id']}/{verb}" for verb in ("escalation", "meant-to-wait")]
    refused += [f"nodes/gpu-07/processes/{node.processes[0].pid}/captures", "uploads", "silences"]
    assert {plain.call("POST", path, ann).status_code for path in refused} == {403}
    capture = f"nodes/gpu-07/processes/{node.processes[0].pid}/captures"
    assert ok(plain.call("POST", capture, limited(plain, role="operator")))["job_id"] == own


def test_she_sees_the_fault_of_her_gpu_and_cannot_keep_it_from_the_operator(plain, receiver):
    add_channel(plain, "ops", kind="webhook", url=receiver.url)
    node = Node(plain, "gpu-07", theirs(1, "job"))
    run(plain, [node], 10)
    node.beside = {0: anns(1, "4410")[0]}
    run(plain, [node], 10)
    node.activity, ann = ["lost"], limited(plain)
    run(plain, [node], 40)
    assert MARKER in pages(receiver)[0]["summary"]
    (fault,), (own,) = seen(plain, ann, "incidents"), seen(plain, ann, "jobs")
    assert own["incident"] == fault["id"] == the(plain, "gpu")["id"]
    assert seen(plain, ann, "incidents", job_id=own["id"]) == [fault]
    assert the(plain, "gpu")["job_id"] != own["id"]
    assert (fault["summary"], fault["job_name"], fault["user"]) == ("GPU 0 of gpu-07 is lost.", "4410", "ann")
    assert plain.call("PUT", f"incidents/{fault['id']}/acknowledgement", ann).status_code == 403
    health = ok(plain.call("GET", "nodes/gpu-07", ann))
    assert (health["health"], health["notes"][0]["check"]) == ("critical", "gpu-lost")


def test_a_group_of_many_owners_jobs_is_not_hers(plain):
    nodes = [Node(plain, f"gpu-{n}", theirs(1, f"job-{n}")) for n in range(10)]
    nodes.append(Node(plain, "gpu-10", anns(1, "4410")))
    run(plain, nodes, 20)
    set_all(nodes, "stalled")
    for _ in range(7):
        leap(plain, nodes, 60)
    group, ann = the(plain, "fleet"), limited(plain)
    assert incidents(plain, user="ann")[0]["folded_into"] == group["id"]
    (own,) = seen(plain, ann, "incidents")
    assert (own["folded_into"], own["held"]) == (None, "another incident has the same cause")
    assert plain.call("GET", f"incidents/{group['id']}", ann).status_code == 404
    assert f"incident {group['id']} " not in page(plain, f"/incidents/{own['id']}", token=ann).text


def test_an_event_is_hers_only_while_her_process_has_that_pid(plain):
    node, ann = shared_node(plain), limited(plain)
    own, other = node.processes[0], node.processes[2]
    node.report(event_of(own, xid(13, "warning", 0)), event_of(other, xid(31, "warning", 2)))
    node.report(event_of(other, xid(94, "critical", 2)))
    node.processes[:2] = [None, None]
    run(plain, [node], 10)
    leap(plain, [node], 600)
    node.report(xid(43, "warning", 0, pid=own.pid, program=MARKER))
    shown = [(each["code"], each["pid"], len(each["lines"])) for each in seen(plain, ann, "events")]
    assert shown == [(94, None, 0), (13, own.pid, 1)]


def test_an_upload_is_its_senders_until_it_is_attached(server):
    shared_node(server)
    ann, bob = (
        limited(server, f"account:{team} user:{name}", "operator")
        for name, team in (("ann", "vision"), ("bob", "vision"))
    )
    files = {"dmesg.log": xid_log()}
    first, again, bobs, admins = (send(server, files, token).json() for token in (ann, ann, bob, None))
    assert [each["repeated"] for each in (first, again, bobs, admins)] == [False, True, False, False]
    assert [[each["id"] for each in seen(server, token, "captures")] for token in (ann, bob)] == [
        [first["id"]],
        [bobs["id"]],
    ]
    assert (
        send(server, {"new.log": xid_log(31)}, ann, job_id=job_id(server, f"{MARKER}-job")).status_code == 404
    )
    ok(
        server.call(
            "POST", f"captures/{first['id']}/attachments", ann, params={"job_id": job_id(server, "4410")}
        )
    )
    assert [each["id"] for each in seen(server, bob, "captures")] == [bobs["id"], first["id"]]
    assert len(server.items("captures")) == 3


def test_she_lands_on_her_jobs_and_every_link_opens(plain, browse):
    node = shared_node(plain, "stalled")
    node.probe()
    tab = browse(plain, None)
    tab.goto("/")
    tab.get_by_label("Token").fill(limited(plain))
    tab.get_by_role("button", name="Sign in").click()
    expect(tab.get_by_role("heading", level=1)).to_have_text("My jobs")
    assert_accessible(tab)
    tab.get_by_role("group", name="Incidents").get_by_role("link").first.click()
    tab.get_by_role("button", name="Acknowledge").click()
    expect(tab.get_by_text("viewer acknowledged it").first).to_be_visible()
    opened, waiting = set(), {"/jobs"}
    while waiting:
        opened.add(path := waiting.pop())
        answer = tab.request.get(path)
        assert answer.status == 200, path
        if "?" not in path:
            waiting |= set(map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', answer.text()))) - opened
    assert {"/nodes/gpu-07", "/?show=health", "/lost-hours"} <= opened

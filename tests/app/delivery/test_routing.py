"""Who hears of what, with a real mail server and real webhook receivers."""

import json
import re
from dataclasses import replace
from functools import partial

import pytest

from tests.app.delivery.paging import add_channel, hang, page, recover
from tests.receiver import Receiver
from tests.scripted import ScriptedNode, job, run
from tests.serving import Server
from tests.timelines import incidents, leap, ok, set_all, the
from wavewatch.agents.backends.simulated import hosts
from wavewatch.app.delivery.matching import JobOwner, mail_address

pytestmark = pytest.mark.synthetic
HARDWARE = ["node", "network", "storage"]


@pytest.fixture
def team():
    with Receiver() as running:
        yield running


def set_up(server, receiver, smtp, team=None, **match):
    """The manual's example."""
    match = {"domain": HARDWARE, "fallback": True} | match
    add_channel(server, "ops", kind="webhook", url=receiver.url, match=match)
    add_channel(server, "owners", kind="apprise", url=smtp[0], mail_to="{user}@example.com")
    if team:
        add_channel(server, "vision", kind="webhook", url=team.url, match={"owner": ["account:vision"]})


def heard(receiver):
    return [(each["status"], each["incident"]["kind"]) for each in receiver.messages]


def mails(smtp, user):
    return [
        f"{mail['Subject']} {mail.get_content()}" for to, mail in smtp[1] if to == [f"{user}@example.com"]
    ]


def start(server, node, size, name, **facts):
    started = ScriptedNode(server, node, job(size, name, **facts))
    run(server, [started], 20)
    return started


def block_data_loader(server, node):
    node.activity = ["stalled", "stalled", "idle"]
    for _ in range(2):
        run(server, [node], 10)
        states = zip(node.processes, (hosts.WAITING, hosts.WAITING, hosts.LOADING), strict=True)
        node.send_probe([hosts.rank_probe(process, host, 0, 0) for process, host in states])
    leap(server, [node], 300)
    assert the(server)["cause"]["kind"] == "data-loader"


def test_a_jobs_bug_reaches_its_owner_and_not_the_operator(tmp_path, receiver, smtp, team):
    with Server(tmp_path) as server:
        set_up(server, receiver, smtp, team)
        node = start(server, "gpu-0", 3, "4410", user="ann", slurm_account="vision")
        block_data_loader(server, node)
        (first,) = mails(smtp, "ann")
        assert the(server)["summary"] in first
        assert f"{server.url}/incidents/1" in first
        told = server.get("incidents/1/routing")["destinations"]
        assert [(each["channel"], each["address"], each["told"]) for each in told] == [
            ("owners", "ann@example.com", True),
            ("vision", None, True),
        ]
        owner = server.token("admin", owners="user:ann")
        assert not re.search(
            "Who is alerted|example.com", page(server, "/incidents/1", token=owner).raise_for_status().text
        )
        for path in ("channels", "deliveries", "routing", "routing/trial", "incidents/1/routing"):
            assert server.call("GET", path, owner).status_code == 403
    with Server(tmp_path, now=server.now) as node.server:  # a restart
        ok(node.server.call("PATCH", "channels/vision", json={"match": {"owner": ["bob"]}}))
        recover(node.server, node)
    assert "is over. The job went on." in mails(smtp, "ann")[1]
    assert (heard(team), len(smtp[1]), receiver.posts) == ([("firing", "job"), ("resolved", "job")], 2, [])


def test_a_lost_gpu_reaches_the_operator_and_the_owner_of_its_job(
    tmp_path, database_url, receiver, smtp, team
):
    with Server(tmp_path, database_url=database_url) as server:
        set_up(server, receiver, smtp, team)
        node = start(server, "gpu-0", 3, "4410", user="ann", slurm_account="vision")
        node.activity = ["stalled", "lost", "stalled"]
        for seconds in (10, 30, 60, 400):
            leap(server, [node], seconds)
        assert (heard(receiver), heard(team)) == ([("firing", "gpu")], [("firing", "job")])
        (first,) = mails(smtp, "ann")
        assert "The fault is the cluster's, not the job's." in first
        assert f"/incidents/{the(server)['id']}" in first

        node.reboot()
        run(server, [node], 50)
    assert (heard(receiver)[1:], heard(team)[1:]) == ([("resolved", "gpu")], [("resolved", "job")])
    assert ("is over" in mails(smtp, "ann")[1], len(smtp[1])) == (True, 2)


def test_a_job_on_only_the_lost_gpu_has_no_incident_and_its_owner_hears(plain, receiver, smtp, team):
    set_up(plain, receiver, smtp, team)
    node = ScriptedNode(plain, "gpu-0", [*job(1, "4410", user="ann", slurm_account="vision"), None])
    node.processes[1:] = [replace(*job(1, "MARKER", user="marker"), pid=200)]
    run(plain, [node], 20)
    node.activity = ["unresponsive"] * 2
    for seconds in (10, 300, 10):
        leap(plain, [node], seconds)
    node.activity = ["lost", "lost"]
    leap(plain, [node], 200)
    leap(plain, [node], 70)
    assert incidents(plain, "job") == []
    assert "A fault of GPU 0 of gpu-0 (unresponsive) has hit job 4410." in mails(smtp, "ann")[0]
    node.processes[0] = replace(node.processes[1], pid=100)  # the incident now names another's job
    run(plain, [node], 10)
    assert {each["user"] for each in incidents(plain)} == {"marker"}
    node.reboot()
    run(plain, [node], 50)
    assert (heard(team), heard(receiver)[-1]) == (
        [("firing", "gpu"), ("resolved", "gpu")],
        ("resolved", "gpu"),
    )
    assert len(mails(smtp, "ann")) == len(mails(smtp, "marker")) == 2
    assert "marker" not in json.dumps([team.messages, mails(smtp, "ann")]).lower()


def test_each_owner_on_a_dead_node_hears_of_their_own_job(plain, receiver, smtp, team):
    set_up(plain, receiver, smtp, team)
    others = replace(*job(1, "0-MARKER", user="marker"), pid=50)
    node = ScriptedNode(plain, "gpu-0", [others, None])
    run(plain, [node], 10)
    node.processes[1:] = job(1, "4410", user="ann", slurm_account="vision")
    run(plain, [node], 10)
    for seconds in (70, 70):
        leap(plain, [], seconds)
    assert (the(plain, None)["user"], heard(receiver)) == ("marker", [("firing", "node")])
    assert "A fault of node gpu-0 (silent) has hit job 4410." in mails(smtp, "ann")[0]
    assert len(plain.get("incidents/1/routing")["destinations"]) == 4
    run(plain, [node], 20)
    assert [len(mails(smtp, user)) for user in ("ann", "marker")] == [2, 2]
    assert (team.messages[0]["incident"]["user"], len(team.messages)) == ("ann", 2)
    assert "marker" not in json.dumps([team.messages, mails(smtp, "ann")]).lower()


def test_an_owner_hears_nothing_of_the_other_jobs_in_a_group(plain, receiver, smtp, team):
    set_up(plain, receiver, smtp)
    kinds = {"webhook": None, "slack": None, "pagerduty": "key", "alertmanager": None}
    for kind, secret in kinds.items():
        add_channel(plain, kind, kind=kind, url=f"{team.url}/{kind}", secret=secret, match={"owner": ["ann"]})
    names = [(f"MARKER{n}", "marker") for n in range(8)] + [("first", "ann"), ("second", "ann")]
    nodes = [ScriptedNode(plain, f"gpu-{n}", job(2, name, user=user)) for n, (name, user) in enumerate(names)]
    run(plain, nodes, 10)
    set_all(nodes, "stalled")
    for seconds in (40, 30, 70):
        leap(plain, nodes, seconds)
    group = the(plain, "fleet")["id"]
    ok(plain.call("POST", f"incidents/{group}/resolution", json={"note": "MARKER0 flooded the fabric"}))
    plain.work()
    assert heard(receiver) == [("firing", "fleet"), ("resolved", "fleet")]  # it is no one user's bug
    first, last = mails(smtp, "ann")
    assert all(name in text for name in ("first", "second") for text in (first, last))
    sent = json.dumps([team.messages, first, last])
    own = {each["id"] for each in incidents(plain) if each["user"] == "ann"}
    assert {int(each) for each in re.findall(r"/incidents/(\d+)", sent)} <= own
    assert {post.path.split("/")[2] for post in team.posts} == set(kinds)
    assert not re.search(r"marker|10 jobs|folded_into\": \d", sent, re.IGNORECASE)


@pytest.mark.parametrize("user", ["root", "gone"])
def test_the_fallback_takes_the_bug_of_an_owner_with_no_mailbox(plain, receiver, smtp, user):
    set_up(plain, receiver, smtp)
    node = hang(plain, user=user)
    run(plain, [node], 10)
    recover(plain, node)
    assert (heard(receiver), smtp[1]) == ([("firing", "job"), ("resolved", "job")], [])


def test_a_full_mailbox_delays_no_other_owner_and_goes_to_the_fallback(plain, receiver, smtp):
    set_up(plain, receiver, smtp)
    nodes = [ScriptedNode(plain, user, job(2, user, user=user)) for user in ("full", "ann")]
    run(plain, nodes, 10)
    set_all(nodes, "stalled")
    leap(plain, nodes, 40)
    assert (len(mails(smtp, "ann")), plain.get("channels/owners")["waiting"]) == (1, 1)
    for _ in range(7):
        plain.now += 35
        run(plain, nodes, 10)
    assert [each["incident"]["user"] for each in receiver.messages] == ["full"]


def test_labels_and_severity_choose_and_an_escalation_reaches_the_next(plain, receiver, team):
    ok(plain.call("POST", "rules", json={"name": "mild", "severity": "warning", "escalate_after_s": 100}))
    for name, match in {"east": {"labels": {"zone": "e*"}}, "west": {"labels": {"zone": "w*"}}}.items():
        add_channel(plain, name, kind="webhook", url=f"{team.url}/{name}", match=match)
    add_channel(plain, "night", kind="webhook", url=f"{team.url}/night", match={"severity": ["critical"]})
    add_channel(plain, "all", kind="webhook", url=receiver.url)
    node = hang(plain, kind=partial(ScriptedNode, labels={"zone": "east"}))
    assert [post.path for post in team.posts] == ["/hook/east"]
    leap(plain, [node], 110)
    recover(plain, node)
    assert sorted(post.path for post in team.posts) == ["/hook/east"] * 3 + ["/hook/night"] * 2
    assert [status for status, _ in heard(receiver)] == ["firing", "firing", "resolved"]


def test_what_goes_nowhere_is_shown_until_a_channel_takes_it(plain, receiver):
    add_channel(plain, "ops", kind="webhook", url=receiver.url, match={"domain": HARDWARE})
    node = hang(plain, user="ann")
    coverage = plain.get("routing")
    assert (coverage["unrouted"], [gap["domain"] for gap in coverage["gaps"]]) == ([1], ["job", "unknown"])
    assert "Nobody who can act has been alerted" in page(plain, "/channels").text
    assert "wavewatch_incidents_unrouted 1" in page(plain, "/metrics").text
    assert "It goes nowhere" in page(plain, "/incidents/1").text
    assert "No operator's channel takes" in page(plain, "/incidents/1", token=plain.token("operator")).text
    assert "channel" not in page(plain, "/incidents/1", token=plain.token("viewer")).text
    assert [plain.get("routing/trial", domain=each)["nowhere"] for each in ("job", "node")] == [True, False]

    ok(plain.call("PATCH", "channels/ops", json={"match": {"domain": HARDWARE, "fallback": True}}))
    run(plain, [node], 20)
    assert (heard(receiver), plain.get("routing")) == ([("firing", "job")], {"unrouted": [], "gaps": []})


def test_the_operator_hears_once_hardware_turns_out_to_be_the_cause(plain, receiver, smtp):
    set_up(plain, receiver, smtp)
    node = hang(plain, user="ann")
    assert (len(mails(smtp, "ann")), receiver.posts) == (1, [])
    node.activity = ["stalled", "stalled", "lost"]
    run(plain, [node], 30)
    assert (len(mails(smtp, "ann")), len(receiver.posts)) == (1, 1)


def test_a_match_that_cannot_work_is_refused(plain, receiver, smtp):
    hook, mail = {"kind": "webhook", "url": receiver.url}, {"kind": "apprise", "url": smtp[0]}
    for settings in [
        hook | {"match": {"domain": ["hardware"]}},
        hook | {"match": {"user": ["ann"]}},
        hook | {"match": {"owner": ["team:a"]}},
        hook | {"match": {"owner": ["ann"], "fallback": True}},
        hook | {"mail_to": "{user}@example.com"},
        *(
            mail | {"mail_to": each}
            for each in ("a@example.com", "{job}@example.com", "a@{user}.com", "{user}")
        ),
        mail | {"mail_to": "{user}@example.com,b@example.com"},
        mail | {"mail_to": "{user.__class__}{user}@example.com"},
    ]:
        assert plain.call("PUT", "channels/x", json=settings).status_code == 422, settings


@pytest.mark.parametrize(
    ("user", "address"),
    [
        *((name, "ann.lee@example.com") for name in ("ann.lee", "ann.lee@EXAMPLE.com")),
        *((name, None) for name in (None, "root", "1000", "a@b.invalid", "a,b", "a b", "a\nBcc: b", "a\n")),
        *((name, None) for name in ("a%b.invalid", "a!b", "-oQ", "a..b", "é", "{user}", "a?to=b", "a" * 65)),
    ],
)
def test_only_a_plain_name_makes_an_address(user, address):
    assert mail_address("{user}@example.com", JobOwner(user)) == address

"""Each filter of each list gives just what it should, across pages. Both are found in the description."""

import uuid
from dataclasses import replace

import pytest

from tests.app.delivery.paging import QUICK, add_channel
from tests.app.server.test_parameters import choices, offered
from tests.app.uploading import upload, xid_log
from tests.looks import findings
from tests.racked import RackedNode, card, xid
from tests.receiver import Receiver
from tests.scripted import job, run
from tests.serving import Server
from wavewatch.model.events import Event, FollowUp

pytestmark = pytest.mark.synthetic
NO_FILTERS = {"limit", "cursor", "by", "weeks"}
# Those whose records do not show what is filtered by. The tests further down, or the lists' own, have them.
ELSEWHERE = {
    "incidents": {"involves"},
    "jobs": {"node"},
    "captures": {"q"},
    "captures/1/dispatches/1/waves": {"place"},
    "repeat-offenders": {"days"},
    "search": {"q", "kind"},
    "tokens": {"kind"},
}
# A filter tests the field of its name, but for these.
FIELDS = {
    ("actions", "job"): lambda each: each["job_name"],
    ("incidents", "cause"): lambda each: each["cause"]["kind"],
    ("incidents", "domain"): lambda each: each["cause"]["domain"],
    ("incidents", "action"): lambda each: each["cause"]["action"],
    ("incidents", "job"): lambda each: each["job_name"],
    ("incidents", "job_id"): lambda each: each["job_id"] if each["kind"] != "node" else None,
    ("jobs", "state"): lambda each: "ended" if each["ended_at"] else "running",
    ("jobs", "running"): lambda each: not each["ended_at"],
    ("captures", "uploaded"): lambda each: each["node"] is None,
    ("silences", "expired"): lambda each: each["state"] == "expired",
    ("fleet/nodes", "differs"): lambda each: bool(each["differences"]),
    ("fleet/nodes", "fact"): lambda each: f"agent={each['facts']['agent']}",
    ("reports/gpu-hours", "user"): lambda each: each["name"],
    ("reports/lost-gpu-hours", "user"): lambda each: each["name"],
}
SPANS = {
    "actions": ("created_at", "created_at"),
    "incidents": ("since", "resolved_at"),
    "jobs": ("started_at", "ended_at"),
    "changes": ("first_at", "at"),
    "captures": ("requested_at", "requested_at"),
    "deliveries": ("created_at", "created_at"),
}


class NativeNode(RackedNode):
    origin = "native"

    def inventory(self):
        return replace(super().inventory(), origin="native")


def fill(server, hook):
    """Job 4410 hangs on `suspect` and `victim`, ends, and runs again on `spare`. Much else goes wrong."""
    add_channel(server, "second", kind="webhook", url=hook)
    modes = {"drain": "dry-run", "restart": "dry-run", "restart_after_s": 30}
    server.call("PATCH", "actions/settings", json=modes).raise_for_status()
    ranks, asks = job(4, user="ada"), {"WAVEWATCH_ON_HANG": "restart"}
    victim = RackedNode(server, "victim", processes=ranks[:2])
    suspect = RackedNode(server, "suspect", processes=ranks[2:])
    lost = NativeNode(server, "lost", processes=job(2, "4411", user="bob"))
    held = RackedNode(server, "held", processes=job(2, "4412", user="eve"))
    shared = RackedNode(
        server,
        "shared",
        processes=job(1, "4413", user="ada") + job(2, "4414", user="bob", environment=asks)[1:],
    )
    spare = RackedNode(server, "spare", [replace(card("amd", model="MI300X"), vendor="amd")], agent="0.0.9")
    quiet = [RackedNode(server, f"quiet-{n}", agent="0.2.0rc1" if n else "0.2.0") for n in range(2)]
    fleet = [victim, suspect, lost, held, shared, spare, *quiet]
    for node in (held, spare, *quiet):
        node.activity = ["idle"] * len(node.activity)
    shared.activity[0], spare.processes = "idle", job(1, "4409")
    run(server, fleet, 20)
    victim.activity, suspect.activity, shared.activity[1] = ["stalled"] * 2, ["stalled", "idle"], "stalled"
    run(server, fleet, 40)
    for pid in (100, 101):
        server.call("POST", f"nodes/victim/processes/{pid}/captures")
        victim.answer(
            pid, **({"findings": findings("waiting")} if pid == 100 else {"failure": "it is made up"})
        )
    lost.activity[0] = "lost"
    lost.report(replace(xid(79), follow_ups=(FollowUp(kind="sxid", code=48),)))
    for node in (victim, suspect):
        node.processes, node.activity = [None] * 2, ["idle"] * 2
    quiet[0].versions["driver"] = "550.54"
    quiet[0].restart_agent()
    for node in quiet:
        node.silent = True
    run(server, fleet, 30)
    spare.versions["agent"] = "0.0.10"
    spare.restart_agent()
    spare.processes, spare.activity = job(1, user="ada"), ["working"]
    held.report(
        xid(48), xid(4, '"code":48, \0', slot=1), Event(kind="sxid", code=480, severity="info", meaning="x")
    )
    for _ in range(15):
        server.now += 10
        run(server, fleet, 10)
    upload(server, {"dmesg": xid_log()})
    add_channel(server, "refusing", kind="webhook", url=hook)
    for name, role in (("ada", "viewer"), ("bob", "admin")):
        server.call("POST", "users", json={"name": name, "role": role, "password": "a long enough password"})
    server.call(
        "PUT", "nodes/lost/maintenance", json={"comment": "repair", "duration_s": 600}
    ).raise_for_status()
    for starts_in_s in (0, 60):
        silence = {
            "match": {"user": "x"},
            "comment": "x",
            "duration_s": 60,
            "starts_at": server.now + starts_in_s,
        }
        assert server.call("POST", "silences", json=silence).status_code == 201
    server.call("DELETE", "silences/3")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def site(request, tmp_path_factory):
    url = None
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").create_database(f"test_{uuid.uuid4().hex}")
    settings = {"database_url": url, "timings": QUICK}
    with Receiver() as hook, Server(tmp_path_factory.mktemp("f"), webhook=[hook.url], **settings) as server:
        fill(server, hook.url)
        hook.status = 400
        assert server.call("POST", "channels/refusing/test").json()["state"] == "failed"
        yield server


def lists(site):
    return [(route, query) for _, route, query in offered(site.get("openapi.json")) if "cursor" in query]


def paged(site, route, size, **filters):
    """Every page but the last is full, and the last is empty only if it is the first."""
    found, cursor = [], {}
    while True:
        listing = site.get(route, limit=size, **filters, **cursor)
        found += listing["items"]
        if listing["next"] is None:
            assert len(listing["items"]) <= size and (listing["items"] or not cursor)
            return found
        assert len(listing["items"]) == size
        cursor = {"cursor": listing["next"]}


def cases(route, name, schema, everything):
    """Values for the filter, each with what it should give."""
    if name in ("since", "until"):
        start, end = SPANS.get(route, ("at", "at"))
        times = sorted({each[field] for each in everything for field in (start, end)} - {None})
        for at in (times[len(times) // 2], times[-1] + 0.5):
            if name == "since":
                yield at, [each for each in everything if (each[end] or at) >= at]
            else:
                yield at, [each for each in everything if each[start] < at]
        return
    field = FIELDS.get((route, name), lambda each: each[name])
    values = list(dict.fromkeys(value for each in everything if (value := field(each)) is not None))
    absent = [each for each in choices(schema) or () if each not in values][:1]
    for value in [*values[: None if choices(schema) else 3], *absent]:
        yield value, [each for each in everything if field(each) == value]
    if schema.get("type") == "array":
        yield values[:2], [each for each in everything if field(each) in values[:2]]


def test_every_filter_narrows_its_list_to_what_matches(site):
    untested = []
    for route, query in lists(site):
        names = query.keys() - NO_FILTERS - ELSEWHERE.get(route, set())
        usual = {"by": "user"} if "by" in query else {}
        everything = site.items(route, limit=1000, **usual) if names else []
        for name in sorted(names):
            narrows = False
            for value, expected in cases(route, name, query[name], everything) if everything else ():
                size = len(expected) // 2 + 1
                assert paged(site, route, size, **usual, **{name: value}) == expected, (route, name, value)
                narrows |= 0 < len(expected) < len(everything)
            untested += [(route, name)] * (not narrows)
    assert not untested, f"give `fill` records that these tell apart, or test them elsewhere: {untested}"


def test_every_list_takes_a_limit_and_a_cursor(site):
    paths = site.get("openapi.json")["paths"]
    for path, methods in paths.items():
        if "schemas/Listing" in str(methods.get("get")):
            assert {"limit", "cursor"} <= {each["name"] for each in methods["get"]["parameters"]}, path
    assert paged(site, "channels", 1) == site.items("channels") != site.items("channels", limit=2)


def test_all_filters_must_match(site):
    found = paged(site, "gpus", 1, state=["idle", "lost"], health="critical", origin="simulated")
    assert [(each["node"], each["index"]) for each in found] == [("held", 0)]
    assert site.items("jobs", state="running", running=False) == site.items("incidents", user="nobody") == []
    assert site.items("events", since="2027-01-15T08:01:01Z", kind="xid", code=[48, 79])[0]["code"] == 48


def test_a_code_is_the_events_own_and_whole(site):
    assert [(each["node"], each["kind"], each["code"]) for each in site.items("events", code=48)] == [
        ("held", "xid", 48)
    ]


def test_a_node_has_the_incidents_that_name_it_and_involves_those_that_it_suffered(site):
    def found(**filters):
        return {(each["kind"], each["job_name"], each["node"]) for each in site.items("incidents", **filters)}

    hang = {("job", "4410", "suspect")}
    assert found(node="suspect") == found(involves="suspect") == found(involves="victim") == hang
    assert found(node="victim") == found(involves="spare") == found(involves="nowhere") == set()
    assert found(involves="quiet-0") - found(node="quiet-0") == {("fleet", None, None)}


def test_a_job_is_on_the_nodes_of_its_latest_run(site):
    def names(node):
        return sorted(each["name"] for each in site.items("jobs", node=node))

    assert [names(each) for each in ("spare", "victim", "lost")] == [["4409", "4410"], [], ["4411"]]
    assert names("shared") == ["4413", "4414"]


def test_a_node_has_the_state_of_its_worst_gpu(site):
    states = {each["name"]: each["state"] for each in site.items("nodes")}
    assert [states[each] for each in ("lost", "shared", "spare", "victim", "quiet-0")] == [
        *("lost", "stalled", "working", "idle", "silent")
    ]

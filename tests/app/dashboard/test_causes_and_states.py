"""What the demo does not show: many silent nodes, and the rarer states of jobs, GPUs and links."""

import re

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.hangs import read
from tests.app.metrics.test_metrics import Card, get, parse
from tests.scripted import ScriptedNode, job, run
from tests.simulation import Simulation
from tests.timelines import hang, leap, ok, spread
from wavewatch.agents.backends.simulated.fleets import mixed
from wavewatch.app.nodes.part_states import link_states
from wavewatch.model.gpu_health import GpuHealth, Width
from wavewatch.model.pulse import GpuReading, Pulse
from wavewatch.model.topology import Gpu, Link, Partition

pytestmark = pytest.mark.synthetic


def status(server):
    (own,) = server.items("jobs")
    assert server.items("jobs", status=own["status"]) == [own]
    return own["status"], server.get("fleet/map")["usages"]


def test_250_stopped_agents_are_one_open_incident(site, browse):
    simulation = Simulation(site, mixed(252), interval_s=30)
    simulation.run(60)
    del simulation.stations[2:]
    simulation.run(240)
    assert len(site.items("incidents", state="open", limit=1000)) > 250

    page = browse(site)
    page.get_by_role("link", name="1 open incident").click()
    expect(page.locator("h1")).to_have_text("Incidents")
    expect(page.locator("tbody td.cause")).to_have_text(
        [re.compile(r"250 nodes have sent nothing.*includes 250", re.S)]
    )
    metrics = parse(get(site, "only=server").text)
    assert sum(value for _, value in metrics["wavewatch_incidents_open"]) == 1
    assert site.get("fleet/losses")["open_incidents"] == 1
    assert {each["status"] for each in site.items("jobs", limit=1000)} == {"silent", "running"}


def test_a_folded_incident_has_a_row_where_its_cause_has_none(server):
    nodes = spread(server, [1, 1], user="ada")
    nodes[0].activity, nodes[1].silent = ["stalled"], True
    run(server, nodes, 90)
    (folded,) = [each for each in server.items("incidents") if each["folded_into"]]

    def rows(path):
        return [int(each) for each in re.findall(r'<tr id="incident-(\d+)', read(server, path))]

    for path in ("/", "/incidents", "/incidents?q=ada", "/nodes/gpu-1"):
        assert rows(path) == [folded["folded_into"]], path
    assert rows(f"/incidents?q=%23{folded['id']}") == [folded["id"]]
    assert status(server) == ("hung", {"hung": 2})


def test_a_job_is_hung_until_it_goes_on_whatever_an_operator_has_resolved(plain):
    node = hang(plain, ["stalled"] * 2)
    ok(plain.call("POST", "incidents/1/resolution", json={"note": "known"}))
    run(plain, [node], 10)
    assert status(plain) == ("hung", {"hung": 2})
    node.activity = ["working"] * 2
    run(plain, [node], 60)
    assert status(plain) == ("running", {"working": 2})


def test_an_ignored_job_is_paused(plain):
    node = hang(plain, ["stalled"] * 2)
    ok(plain.call("POST", "incidents/1/meant-to-wait"))
    run(plain, [node], 40)
    assert status(plain) == ("paused", {"paused": 2})


def test_a_job_whose_only_gpu_is_lost_or_whose_node_is_silent_is_not_running(plain):
    (node,) = spread(plain, [1])
    node.silent = True
    leap(plain, [node], 90)
    assert status(plain) == ("silent", {"unavailable": 1})
    node.silent, node.activity = False, ["lost"]
    run(plain, [node], 20)
    assert status(plain)[0] == "faulted"


def test_another_owners_hang_does_not_show_on_the_map(plain):
    hang(plain, ["stalled"], user="ada")
    token = ok(plain.call("POST", "tokens", json={"name": "bob", "role": "viewer", "owners": ["user:bob"]}))[
        "token"
    ]
    theirs = ok(plain.call("GET", "fleet/map?job_id=1", token))
    assert (theirs["usages"], theirs["groups"]) == ({"paused": 1}, [])
    assert ok(plain.call("GET", "fleet/map", token))["matching_suspects"] == 0
    assert plain.get("fleet/map")["matching_suspects"] == 1


def test_the_metrics_give_the_state_that_the_api_gives_of_a_partitioned_or_unheard_gpu(plain):
    class Split(Card):
        partitions = (Partition(id="1"),)

        def read(self, gpu, now):
            card, _ = super().read(gpu, now)
            return [card, GpuReading(pci_address=card.pci_address, partition="1", activity="stalled")]

    run(plain, [Split(plain, "split", [None])], 10)
    ScriptedNode(plain, "new", job(1))
    series = [each for each, _ in parse(get(plain).text)["wavewatch_gpu_state"] if "partition" not in each]
    for gpus in (series, plain.items("gpus")):
        assert {each["node"]: each["state"] for each in gpus} == {"split": "stalled", "new": "unknown"}


@pytest.mark.parametrize(
    ("peer", "peer_state", "up", "expected"),
    [
        ("0000:02:00.0", "lost", 18, "down"),
        ("0000:02:00.0", "unresponsive", 18, "unknown"),
        ("0000:02:00.0", "idle", 12, "up"),
        ("switch", "lost", 18, "up"),
        ("switch", "idle", 12, "degraded"),
        ("switch", "idle", 0, "down"),
    ],
)
def test_a_link_follows_both_its_ends_and_the_latest_count(peer, peer_state, up, expected):
    gpu = Gpu(
        vendor="nvidia",
        index=0,
        pci_address="0000:01:00.0",
        links=(Link(kind="nvlink", peer=peer, active=True),),
    )
    reading = GpuReading(pci_address=gpu.pci_address, health=GpuHealth(links=Width(up, 18)))
    states = {gpu.pci_address: "working", "0000:02:00.0": peer_state}
    assert link_states(gpu, states, Pulse(interval_s=10, gpus=(reading,))) == (expected,)

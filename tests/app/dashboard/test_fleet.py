"""The heat map, the coverage, the search and an incident's story."""

import html
import re
from dataclasses import replace

import pytest

from tests.app.dashboard.hangs import read, stalled_node
from tests.looks import findings
from tests.scripted import ScriptedNode, job, run
from tests.serving import eventually
from wavewatch.app.dashboard.fleet import heat_map, index, selection
from wavewatch.model.events import Event
from wavewatch.model.messages import InventoryMessage
from wavewatch.model.topology import Capability

pytestmark = pytest.mark.synthetic


@pytest.fixture
def nodes(site):
    """Ann's job has both GPUs of n9 and the first of n10. Bob's has the first of n11, and stalls."""
    ann, bob = job(3, "train", user="ann"), job(1, "tune", user="bob")
    made = [
        ScriptedNode(site, "n9", ann[:2], labels={"rack": "a"}),
        ScriptedNode(site, "n10", [ann[2], None], labels={"rack": "a"}),
        ScriptedNode(site, "n11", [bob[0], None], labels={"rack": "b"}),
    ]
    made[1].activity, made[2].activity = ["working", "idle"], ["stalled", "idle"]
    run(site, made, 10)
    return made


def cells(site, **query):
    return {
        group["name"]: [f"{node['name']}/{gpu['index']}" for node in group["nodes"] for gpu in node["gpus"]]
        for group in site.get("fleet/map", **query)["groups"]
    }


def test_filters_and_groups_pick_single_gpus(site, nodes):
    assert cells(site, user="ann") == {None: ["n9/0", "n9/1", "n10/0"]}
    assert cells(site, label="rack=a", state="idle") == {None: ["n10/1"]}
    assert cells(site, first="n10", last="n10", vendor="nvidia") == {None: ["n10/0", "n10/1"]}
    assert cells(site, vendor="amd") == cells(site, job="train", label="rack=b") == {}
    assert list(cells(site, group="job").items()) == [
        ("tune", ["n11/0"]),
        ("train", ["n9/0", "n9/1", "n10/0"]),
        (None, ["n10/1", "n11/1"]),
    ]
    assert cells(site, group="label:rack", state="idle") == {"a": ["n10/1"], "b": ["n11/1"]}


def test_groups_beyond_the_limit_are_merged_and_no_gpu_is_lost(site, nodes, monkeypatch):
    monkeypatch.setattr(selection, "_MOST_GROUPS", 1)
    assert cells(site, group="job") == {"tune": ["n11/0"], None: ["n9/0", "n9/1", "n10/0", "n10/1", "n11/1"]}


def test_a_gauge_that_is_missing_or_old_is_unknown(site, nodes):
    def values(gauge):
        (group,) = site.get("fleet/map", show=gauge)["groups"]
        return [gpu["value"] for node in group["nodes"] for gpu in node["gpus"]]

    assert values("power_watts") == [None] * 6
    run(site, nodes[1:], 40)
    assert values("utilization_percent") == [None, None, 100, 0, 100, 0]
    assert site.get("fleet/map")["states"] == {"stalled": 1, "silent": 2, "working": 1, "idle": 2}


def test_a_block_shows_its_worst_gpu_and_zooms_in_on_it(site, nodes, monkeypatch):
    monkeypatch.setattr(heat_map, "_MOST_CELLS", 8)
    monkeypatch.setattr(heat_map, "_MOST_BLOCKS", 2)
    (zoom,) = re.findall(r'class="c stalled" href="([^"]+)"[^>]*n11: 1 of 2 GPUs stalled', read(site, "/"))
    zoomed = read(site, html.unescape(zoom))
    assert re.findall(r'href="/gpus/([^"]+)', zoomed) == ["GPU-n11-0", "GPU-n11-1"]


def test_a_large_fleet_is_read_behind_the_request_and_never_shows_an_old_value(site, nodes, monkeypatch):
    monkeypatch.setattr(index, "SMALL_FLEET", 2)
    assert "Reading the fleet: 3 nodes to go" in read(site, "/")
    eventually(lambda: not site.get("fleet/map")["unread_nodes"])
    assert site.get("fleet/map")["states"] == {"stalled": 1, "working": 3, "idle": 2}
    with site.context.instance(index.FleetIndex)._reading:  # so that no thread helps
        nodes[2].activity = ["idle", "idle"]
        run(site, nodes, 70)
        later = site.get("fleet/map", show="utilization_percent")
    assert (later["states"], later["unread_nodes"], later["highest"]) == ({"working": 3, "idle": 3}, 0, 100)


def test_a_retired_node_leaves_the_map(site, nodes):
    run(site, nodes[1:], 40)
    assert site.call("POST", "nodes/n9/retirement").is_success
    assert cells(site, label="rack=a") == {None: ["n10/0", "n10/1"]}


def test_coverage_and_the_gpus_page_say_why_a_hang_cannot_be_detected(site, nodes):
    def declare(node, detection, consent):
        abilities = (detection, Capability(name="capture", available=True))
        gpus = tuple(replace(gpu, capabilities=abilities) for gpu in node.inventory().gpus)
        inventory = replace(node.inventory(), gpus=gpus)
        node.push("inventory", InventoryMessage(**node.header(), inventory=inventory, consent=consent))

    assert site.get("fleet/coverage")["detecting"] == 0
    declare(nodes[0], Capability(name="hang-detection", available=True), "never")
    declare(nodes[1], Capability(name="hang-detection", available=False, detail="no counters"), "auto")
    coverage = site.get("fleet/coverage")
    assert (coverage["detecting"], coverage["capturing"]) == (1, 1)
    assert {gap["detail"]: gap["nodes"] for gap in coverage["capture_gaps"]} == {
        "the agent runs with --capture never": ["n9"],
        "unknown: the agent does not say": ["n11"],
    }
    for path in ("/coverage", "/nodes/n10", "/gpus/GPU-n10-0"):
        assert re.search("Hang detection unavailable.*no counters", read(site, path), re.DOTALL)
    assert "Attach and capture" not in read(site, "/gpus/GPU-n9-0")


def test_search_losses_and_story_on_both_databases(server):
    node = stalled_node(server, 4, "auto", pod="trainer-0")
    node.answer(102, findings("stuck"))
    node.report(
        Event(kind="xid", code=63, severity="info", meaning="A row was remapped.", action="Reset it.")
    )
    run(server, [node], 10)

    def found(text):
        return [(hit["kind"], hit["path"]) for hit in server.items("search", q=text)]

    assert found("GPU-07")[0] == ("node", "/nodes/gpu-07")
    assert found("0000:03") == [("gpu", "/gpus/GPU-gpu-07-2")]
    assert found("441") == [("job", "/jobs/1")]
    assert found("Trainer") == [("pod", "/nodes/gpu-07#processes")]
    assert found("GEMM_") == [("kernel", f"/captures/{server.get('incidents/1')['capture_id']}/dispatches/0")]
    assert found("%") == found(" ") == found("\0") == []

    story = server.get("incidents/1/story")
    assert [each["text"] for each in story["timeline"] if each["kind"] == "driver"] == [
        "xid 63 (info) on gpu-07: A row was remapped."
    ]
    assert story["next_steps"][0] == "Ask the job's owner to fix the kernel that hangs at gemm.cu:7."
    groups = [
        (g["members"], g["state"], g["place"], g["suspect"]) for g in server.items("jobs/1/rank-groups")
    ]
    assert groups == [("rank 2", "stuck", "gemm.cu:7", True), ("ranks 0-1, 3", "stalled", None, False)]
    assert "### Suspect: wave 1 of workgroup (3,0,0)" in server.call("GET", "incidents/1/report").text

    losses = server.get("fleet/losses")
    assert (losses["open_incidents"], losses["gpus_held"]) == (1, 4)
    assert losses["gpu_hours_lost_in_a_day"] == server.get("incidents/1")["gpu_hours_lost"] > 0
    server.now += 2 * 86_400
    assert server.get("fleet/losses")["gpu_hours_lost_in_a_day"] == 4 * 24

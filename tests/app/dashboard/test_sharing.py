"""What a large fleet's viewers share, and what is read only when it has changed."""

import threading
from dataclasses import replace

import pytest

from tests.app.dashboard.hangs import HTML, read, stalled_node
from tests.scripted import ScriptedNode, job, run
from tests.serving import eventually
from wavewatch.app.core.rendering import environment
from wavewatch.app.dashboard import job_ranks, shared
from wavewatch.app.dashboard.fleet import index, pages
from wavewatch.app.jobs import sizes
from wavewatch.app.judging import child_process
from wavewatch.app.nodes import outlines
from wavewatch.app.nodes.inventory_cache import InventoryCache, fleet_totals
from wavewatch.app.server import warming
from wavewatch.app.server.web import build_api

pytestmark = pytest.mark.synthetic


def counted(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


def read_as(site, owner, path):
    headers = HTML | {"Authorization": f"Bearer {site.token('viewer', owners=f'user:{owner}')}"}
    return site.http.get(path, headers=headers)


def whole(site, path):
    eventually(lambda: 'data-refresh-s="1"' not in read(site, path))
    return read(site, path)


def test_only_a_new_inventory_is_read_again(server):
    first, second = (ScriptedNode(server, name, [None]) for name in "ab")
    seen = []
    cache = InventoryCache(lambda row: seen.append(row.name) or (row.name, row.labels))
    assert cache.read(server.context) == cache.read(server.context) == [("a", b"{}"), ("b", b"{}")]
    before, second.labels = fleet_totals(server.context), {"rack": "1"}
    second.send_inventory()
    assert fleet_totals(server.context) != before
    assert server.call("POST", f"nodes/{first.node_name}/retirement").is_success
    assert cache.read(server.context) == [("b", b'{"rack":"1"}')]
    assert seen == ["a", "b", "b"]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_only_another_servers_pulse_is_decoded_and_only_when_its_tenants_change(site, monkeypatch, elsewhere):
    if elsewhere:
        monkeypatch.setattr(outlines.Outlines, "note", lambda *_: None)

    def scrape():
        run(site, [node], 10)
        return read(site, "/metrics")

    node, decoded = ScriptedNode(site, "n1", job(2, user="ann")), counted(monkeypatch, outlines, "_decode")
    scrape()
    node.activity = ["working", "idle"]
    assert 'state="idle"} 1' in scrape()
    assert site.get("fleet/map", user="ann")["matching_states"] == {"working": 1, "idle": 1}
    assert len(decoded) == elsewhere
    for name in set(outlines._Process.__struct_fields__) - {"pid"}:
        node.processes = [replace(each, **{name: f"new-{name}"}) for each in node.processes]
        decoded.clear()
        page = scrape()
        assert len(decoded) == elsewhere, name
    assert 'user="new-user",slurm_job="new-slurm_job",pod="new-pod"' in page


def test_viewers_share_a_large_map_for_a_while_but_never_across_owners(site, monkeypatch):
    nodes = [ScriptedNode(site, f"n{n}", job(1, f"job-of-{user}", user=user)) for n, user in enumerate("ab")]
    run(site, nodes, 10)
    read(site, "/")
    monkeypatch.setattr(index, "SMALL_FLEET", 1)
    monkeypatch.setattr(shared, "_LONGEST_LIFE_S", 15)
    monkeypatch.setattr(shared, "_SHORTEST_LIFE_S", 15)
    assert "job-of-b" in read(site, "/?group=job")
    limited = read_as(site, "a", "/?group=job").text
    assert ("job-of-a" in limited, "job-of-b" in limited) == (True, False)
    nodes[0].activity = ["idle"]
    run(site, nodes, 10)
    assert "2 working" in read(site, "/?group=job", "viewer")
    run(site, nodes, 10)
    assert "2 working" in read(site, "/?group=job", "viewer")  # while it is made anew
    eventually(lambda: "1 working" in read(site, "/?group=job", "viewer"))
    nodes[1].activity = ["idle"]
    run(site, nodes, 50)
    assert "2 idle" in read(site, "/?group=job", "viewer")  # an old one is never shown


def test_viewers_share_a_map_that_is_not_whole_for_a_second(site, monkeypatch):
    run(site, [ScriptedNode(site, name, job(1)) for name in "ab"], 10)
    monkeypatch.setattr(index, "SMALL_FLEET", 0)
    monkeypatch.setattr(index.FleetIndex, "catch_up_soon", lambda *_: None)
    drawn = counted(monkeypatch, pages, "fleet_map")
    for _ in range(3):
        assert 'data-refresh-s="1"' in read(site, "/")
    assert len(drawn) == 1
    site.now += 1
    eventually(lambda: read(site, "/") and len(drawn) == 2)


def test_a_large_jobs_ranks_are_read_once_and_behind_its_pages(site, monkeypatch):
    node = stalled_node(site, 4, user="ann")
    monkeypatch.setattr(job_ranks, "LARGE_JOB", 2)
    monkeypatch.setattr(shared, "_AFTER_THE_ANSWER_S", 0)
    monkeypatch.setattr(site.context.instance(shared.SharedViews), "_in_background", gate := threading.Lock())
    reads = counted(monkeypatch, job_ranks, "job_with_members")
    with gate:
        for path in ("/jobs/1", "/incidents/1"):
            assert "Reading the ranks of this large job" in read(site, path)
        assert site.get("incidents/1")["summary"][:20] in read(site, "/incidents/1")
    for path in ("/jobs/1", "/incidents/1"):
        assert "4 ranks, grouped by kernel and place" in whole(site, path)
        assert read_as(site, "bob", path).status_code == 404
    assert read(site, "/jobs/1?cursor=3").count("/processes/") == 1
    assert len(reads) == 1

    node.processes, node.activity = [None] * 4, ["idle"] * 4
    run(site, [node], 60)
    assert "How it ended" in whole(site, "/jobs/1")
    assert "grouped by kernel" in whole(site, "/incidents/1")
    site.now += 1
    assert site.call("DELETE", "incidents/1/evidence").is_success
    assert "grouped by kernel" not in read(site, "/incidents/1")


def test_a_very_large_jobs_ranks_are_read_in_the_child_process(site, monkeypatch):
    stalled_node(site, 4, user="ann")
    monkeypatch.setattr(job_ranks, "LARGE_JOB", 2)
    monkeypatch.setattr(sizes, "MOST_RANKS_OF_SMALL", 2)
    monkeypatch.setattr(child_process, "IDLE_S", 5)
    site.context.takes_pulses, here = True, counted(monkeypatch, job_ranks, "_card")

    for path in ("/jobs/1", "/incidents/1"):
        assert "4 ranks, grouped by kernel and place" in whole(site, path)
    assert here == []


def test_only_a_large_fleets_server_warms_up(site, monkeypatch):
    api, asked = build_api(), counted(monkeypatch, environment(), "get_template")
    api.state.context = site.context
    monkeypatch.setattr(api, "openapi", lambda: None)
    monkeypatch.setattr(api.router, "routes", api.routes[-4:])
    monkeypatch.setattr(environment(), "list_templates", lambda: ["error.html", "base.html"])
    warming.warm_up(api)
    assert asked == []
    monkeypatch.setattr(warming, "FROM_NODES", 0)
    warming.warm_up(api)
    assert asked[:2] == [("base.html",), ("error.html",)]

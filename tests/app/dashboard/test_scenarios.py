"""In Chromium, from the fleet's page to the culprit of each simulated scenario."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import assert_accessible
from tests.simulation import simulate
from wavewatch.model.common import triple_text

pytestmark = pytest.mark.synthetic


def open_incident(site, browse, scenario, verdict, ranks, kind="job", interval_s=10, **options):
    simulation = simulate(site, scenario, ranks, seed=5, interval_s=interval_s, **options)

    def judged():
        named = [each for each in simulation.incidents(kind) if each["node"] == simulation.truth.node]
        return [each for each in named if each["verdict"] == verdict]

    (incident,) = simulation.run_until(judged, 600)
    page = browse(site)
    page.locator(f"#incident-{incident['id']}").locator(".cause > a").click()
    expect(page.locator(".heading")).to_contain_text("simulated")
    return page, simulation.truth


def suspect_row(page):
    return page.get_by_role("group", name="Groups of ranks").locator("tr.marked")


@pytest.mark.parametrize(
    ("scenario", "shape", "ranks"),
    [
        ("missed-barrier", "mi300x", 2),
        ("missed-cluster-barrier", "gfx1250", 2),
        ("parallel-groups", "h100", 32),
    ],
)
def test_two_clicks_lead_to_the_wave(site, browse, scenario, shape, ranks):
    page, truth = open_incident(site, browse, scenario, "stuck", ranks, shape=shape)
    cluster, workgroup, wave, line = truth.wave
    expect(suspect_row(page)).to_contain_text(f"rank {truth.rank} suspect")

    page.get_by_role("link", name=re.compile("^Go to the wave")).click()
    name = f"Wave {wave} of workgroup {triple_text(workgroup)}"
    expect(page.locator("h1")).to_have_text(name + (f" in cluster {triple_text(cluster)}" if cluster else ""))
    expect(page.locator(".sentence")).to_contain_text(f":{line} ")
    assert page.locator(".crumbs").get_by_role("link", name="Cluster (").count() == bool(cluster)
    assert page.get_by_text(f"warp {wave}, block").count() == (shape == "h100")


def test_the_maps_lead_through_the_cluster_to_the_same_wave(site, browse):
    page, truth = open_incident(site, browse, "missed-cluster-barrier", "stuck", 2)
    assert_accessible(page)
    page.get_by_role("link", name="See the whole dispatch").click()
    expect(page.get_by_role("group", name="Map of workgroups").locator(".layer")).to_have_count(4)
    for selector in ('[aria-label="Map of clusters"] a.suspect', ".map a.suspect", "tr.marked a"):
        assert_accessible(page)
        with page.expect_navigation():
            page.locator(selector).click()
    assert page.url.endswith("/workgroups/{},{},{}/waves/{}".format(*truth.wave[1], truth.wave[2]))
    assert_accessible(page)


def test_a_missing_rank_is_marked_and_leads_to_its_gpu(site, browse):
    page, truth = open_incident(site, browse, "missing-rank", "waiting", 4)
    expect(page.get_by_text(re.compile(f"py-spy dump --pid {truth.pid} on {truth.node}"))).to_be_visible()
    suspect_row(page).get_by_role("link", name="GPU").click()
    expect(page.locator("h1")).to_have_text(f"GPU {truth.gpu_index} of {truth.node}")
    expect(page.locator(f"#process-{truth.pid}")).to_contain_text("idle")


def test_a_job_blocked_on_storage_blames_no_rank(site, browse):
    page, _ = open_incident(site, browse, "blocked-on-storage", "idle", 4, interval_s=60)
    expect(page.get_by_text("no rank is named")).to_be_visible()
    expect(page.get_by_text("check the storage")).to_be_visible()
    assert suspect_row(page).count() == page.get_by_role("button", name="Capture").count() == 0


def test_a_stuck_queue_is_marked_in_its_group(site, browse):
    page, truth = open_incident(site, browse, "stuck-queue", "stuck", 2)
    page.get_by_role("link", name="See the capture", exact=True).click()
    expect(page.locator("tr.marked td").first).to_have_text(str(truth.queue))
    expect(page.get_by_role("cell", name="primary")).to_be_visible()
    assert_accessible(page)


def test_a_lost_gpu_shows_the_drivers_event_and_its_history(site, browse):
    page, truth = open_incident(site, browse, "lost-gpu", "lost", 2, "gpu")
    expect(page.locator(".timeline")).to_contain_text("xid 79 (critical)")
    page.locator(".verdict").get_by_role("link", name="GPU").click()
    expect(page.locator("h1")).to_have_text(f"GPU {truth.gpu_index} of {truth.node}")
    assert set(page.locator(".stats dd").all_inner_texts()) == {"unknown"}
    expect(page.locator("#charts figure", has_text="Power").locator("canvas")).to_be_visible()
    assert "xid 79" in page.locator("#charts").get_attribute("data-marks")
    assert_accessible(page)


def test_a_silent_node_looks_stale(site, browse):
    page, truth = open_incident(site, browse, "silent-node", "silent", 16, "node", 30, consent="never")
    page.locator(".verdict").get_by_role("link", name=truth.node).click()
    expect(page.locator("#live.stale")).to_contain_text("Stale. The node's last pulse came")
    assert page.locator(".drawing a", has_text="silent").count() == 8
    assert_accessible(page)


def test_a_filling_pool_stands_out_on_the_heat_map(site, browse):
    simulation = simulate(site, "pool-filling", 8, seed=5, interval_s=300)
    simulation.run(1200)
    page, truth = browse(site), simulation.truth
    with page.expect_navigation():
        page.get_by_label("Colour by").select_option(label="Memory used")
    assert_accessible(page)
    page.locator(".map a.level6").click()
    expect(page.locator("h1")).to_have_text(f"GPU {truth.gpu_index} of {truth.node}")
    assert page.locator("progress").first.evaluate("bar => bar.position") > 0.95


@pytest.mark.parametrize(
    ("scenario", "minutes"), [("idle-service", 19), ("checkpoint", 7), ("pausing-job", 14)]
)
def test_a_healthy_look_alike_is_shown_and_pages_nobody(site, browse, scenario, minutes):
    simulation = simulate(site, scenario, 2, consent="on-request", interval_s=30)
    simulation.run(60 * minutes)
    assert {each["paged_at"] for each in simulation.incidents()} == {None}
    incidents = browse(site).locator("#incidents tbody")
    expect(incidents).to_contain_text(simulation.truth.job)
    expect(incidents).not_to_contain_text("alerted")

"""In Chromium: finding an incident or a capture, tables at each width, charts, and sums of lost hours."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.hangs import read, stalled_node, store
from tests.browser import PHONE, assert_accessible, assert_fits, click, refresh
from tests.looks import findings
from tests.scripted import ScriptedNode, job, run
from tests.serving import eventually
from tests.simulation import simulate
from tests.timelines import leap, ok, set_all

pytestmark = pytest.mark.synthetic
# The cells that are not shown, or that reach beyond their table's place.
OUT_OF_SIGHT = """() => [...document.querySelectorAll(".scroll thead + tbody td")].filter((cell) => {
    const box = cell.getBoundingClientRect(), place = cell.closest(".scroll").getBoundingClientRect();
    return cell.textContent.trim() && (!box.width || box.right > place.right + 1);
}).map((cell) => `${cell.closest(".scroll").ariaLabel}: ${cell.dataset.label}`)"""
KEEP_TEXTS = """const fillText = CanvasRenderingContext2D.prototype.fillText;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
        (this.canvas.texts ??= []).push(text);
        return fillText.call(this, text, ...rest);
    };"""
# For each tenth of the chart's width, whether the first line's blue is in it.
DRAWN = """(canvas) => {
    const over = canvas.parentElement.querySelector(".u-over"), tenth = Math.floor(over.offsetWidth / 10);
    return [...Array(10).keys()].map((index) => {
        const left = over.offsetLeft + index * tenth;
        const { data } = canvas.getContext("2d").getImageData(left, 0, tenth, canvas.height);
        return data.some((red, at) => at % 4 === 0 && red < 90 && data[at + 2] > 200 && data[at + 3] > 120);
    });
}"""


def test_an_incident_and_a_capture_are_found_by_their_filters(site, browse):
    page = browse(site)
    for path, words in (("/incidents", "There has been no incident."), ("/captures", "no capture yet")):
        assert words in read(site, path)
    first = stalled_node(site, user="ann")
    second = ScriptedNode(site, "gpu-08", job(2, "Train-B", user="bob"))
    run(site, [first, second], 20)
    second.activity = ["stalled"] * 2
    leap(site, [first, second], 30)
    ok(site.call("POST", "nodes/gpu-08/processes/100/captures"))
    second.answer(100, findings("stuck"))
    store(site, findings("waiting"))

    def found(text="", **chosen):
        page.get_by_label("Number, job").fill(text)
        for label, option in chosen.items():
            page.locator(f"select[name={label}]").select_option(label=option)
        click(page, "Filter")
        return [int(row.get_attribute("id").split("-")[1]) for row in page.locator("tbody tr[id]").all()]

    page.goto("/incidents?state=open")
    assert [found(each) for each in ("", "#1", "4410", " train-b ", "BOB gpu-08")] == [
        [2, 1],
        [1],
        [1],
        [2],
        [2],
    ]
    page.get_by_label("When").select_option("24")
    page.get_by_label("Number, job").focus()
    refresh(page)
    expect(page.get_by_label("When")).to_have_value("24")
    assert (found(domain="the job"), "state=open" in page.url) == ([2], True)
    assert found("%") == []
    expect(page.locator(".empty")).to_have_text("No open incident matches these filters.")
    assert_accessible(page)

    page.goto("/captures")
    assert [found(each) for each in ("", "capture 2", "train-b", "GPU-08", "ann")] == [
        [2, 1],
        [2],
        [1],
        [1],
        [],
    ]
    expect(page.locator(".empty")).to_have_text("No capture matches these filters.")
    assert (found(source="an upload"), found(source="anywhere", result="stuck")) == ([2], [1])
    expect(page.locator("#capture-1")).to_contain_text("#1")
    site.now += 7200
    assert found(hours="last hour") == []
    page.get_by_role("link", name="Show all").click()
    expect(page.locator("tbody tr")).to_have_count(2)


def test_no_column_is_out_of_sight_and_each_process_names_its_gpu(site, browse):
    simulation = simulate(site, "missed-barrier", 8, seed=5, shape="mi300x")
    simulation.run_until(lambda: [each for each in simulation.incidents() if each["verdict"] == "stuck"], 600)
    page, truth = browse(site), simulation.truth
    page.goto(f"/nodes/{truth.node}")
    expect(page.locator(f"#process-{truth.pid} [data-label=GPU]")).to_have_text(f"GPU {truth.gpu_index}")
    for width in (1280, 1366, 1440):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(f"() => ({OUT_OF_SIGHT})().length === 0")
        assert page.locator("[data-stacked]").count() == 0

    page.set_viewport_size(PHONE)
    paths = (
        "/incidents",
        "/captures",
        "/captures/1",
        "/captures/1/dispatches/0",
        "/jobs",
        "/jobs/1",
        "/nodes",
    )
    for path in (*paths, "/coverage", "/tokens", "/audit", "/lost-hours?by=job", f"/nodes/{truth.node}"):
        page.goto(path)
        assert page.evaluate(OUT_OF_SIGHT) == [], path
        assert_fits(page)
    page.evaluate("scrollTo(0, 2000)")
    refresh(page)
    assert (page.evaluate(OUT_OF_SIGHT), page.evaluate("scrollY")) == ([], 2000)
    assert_accessible(page)


def test_a_chart_draws_sparse_and_dense_points_and_zooms_to_seconds(site, browse):
    node = ScriptedNode(site, "gpu-07", job(1))
    # A lone point, an outage, 22 minutes of sparse points, and then dense ones.
    for step_s in (10, 1500, *[150] * 9, *[30] * 20):
        site.now += step_s
        node.pulse()
    page = browse(site)
    page.add_init_script(KEEP_TEXTS)
    page.goto("/gpus/GPU-gpu-07-0")
    canvas, area = page.locator("#charts canvas").first, page.locator("#charts .u-over").first
    eventually(lambda: canvas.evaluate("canvas => canvas.texts"))
    eventually(lambda: canvas.evaluate(DRAWN) == [True] + [False] * 3 + [True] * 6)

    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    right, middle = box["x"] + box["width"], box["y"] + 50
    page.mouse.move(right - 30, middle)
    page.mouse.down()
    page.mouse.move(right - 18, middle, steps=3)
    with page.expect_response(re.compile("history.*until=")):
        page.mouse.up()
    ticks = eventually(lambda: [each for each in canvas.evaluate("c => c.texts") if each.count(":") == 2])
    assert len(set(ticks)) > 1
    assert all(canvas.evaluate(DRAWN))
    area.dblclick()
    eventually(lambda: not all(canvas.evaluate(DRAWN)))


def test_lost_hours_are_equal_in_the_list_the_report_and_the_csv(server):
    owners = {"ann": {}, "bob": {}, "cy": {"profile": "service"}, "di": {"workload": "waits"}, "ed": {}}
    nodes = [
        ScriptedNode(server, f"gpu-{user}", job(2, f"id-{user}", job_name="train", user=user, **facts))
        for user, facts in owners.items()
    ]
    run(server, nodes, 20)
    set_all(nodes, "stalled")
    nodes[-1].activity[0] = "lost"
    leap(server, nodes, 1800)
    (ignored,) = server.items("incidents", user="di")
    ok(server.call("POST", f"incidents/{ignored['id']}/meant-to-wait"))
    set_all(nodes[:1], "working")
    run(server, nodes, 10)
    leap(server, nodes, 1790)

    listed = server.items("incidents")
    assert {each["kind"] for each in listed} >= {"job", "gpu"}
    costly = {
        (each["job_id"], each["user"]): each["gpu_hours_counted"]
        for each in listed
        if each["gpu_hours_counted"]
    }
    assert {user: round(hours, 1) for (_, user), hours in costly.items()} == {"ann": 1, "bob": 2, "ed": 2}
    total = pytest.approx(sum(each["gpu_hours_counted"] for each in listed), abs=1e-3)
    assert server.get("fleet/losses")["gpu_hours_lost_in_a_day"] == total
    for by in ("week", "user", "node", "job"):
        report = server.items("reports/lost-gpu-hours", by=by)
        table = list(
            csv.DictReader(server.call("GET", f"reports/lost-gpu-hours.csv?by={by}").text.splitlines())
        )
        assert sum(each["gpu_hours"] for each in report) == total
        assert [float(row["gpu_hours"]) for row in table] == [each["gpu_hours"] for each in report]
    assert {(int(row["job_id"]), row["user"]): float(row["gpu_hours"]) for row in table} == costly
    assert sorted(each["user"] for each in server.items("reports/gpu-hours", by="job")) == list(owners)
    rows = re.findall(r'<td class="n lost">([0-9.]+)', read(server, "/incidents"))
    assert sum(map(float, rows)) == 5
    shown = read(server, "/lost-hours?by=job")
    assert "5.0 GPU-hours" in shown and shown.count("/incidents?job_id=") == 3


def test_actions_do_not_count_to_zero_of_zero_on_a_simulated_fleet(site):
    ScriptedNode(site, "gpu-07", job(1))
    assert "No real node has joined" in read(site, "/actions")
    assert "0 of 0" not in read(site, "/actions") + read(site, "/actions/settings")

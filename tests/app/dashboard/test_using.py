"""In Chromium: the buttons, the keyboard, the themes, and pages that keep themselves up to date."""

import re

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.hangs import stalled_node
from tests.browser import assert_accessible, refresh, tab
from tests.looks import findings
from tests.needs import shared
from tests.scripted import ScriptedNode, job, run
from tests.serving import Server

synthetic = pytest.mark.synthetic


@synthetic
def test_a_capture_is_asked_for_only_after_its_hazard_is_stated(site, browse):
    node, page = stalled_node(site), browse(site, role="operator")
    page.goto("/incidents/1")
    page.get_by_role("button", name="Capture rank 0").click()
    refresh(page)
    expect(page.get_by_role("dialog")).to_contain_text("pauses the job, and can hang a healthy persistent")
    assert site.items("captures") == []

    page.get_by_role("button", name="Attach and capture").click()
    expect(page.get_by_text("Waiting for the node")).to_be_visible()
    node.answer(100, findings("stuck"))
    page.get_by_role("link", name="Go to the wave").click()  # it appears by itself
    expect(page.locator("h1")).to_have_text("Wave 1 of workgroup (3,0,0)")


def test_dropped_dumps_are_browsed_like_a_capture(site, browse):
    dumps = [shared(f"data/nvidia/dumps/cluster.{look}.nvcudmp.xz") for look in (1, 2)]
    page = browse(site)
    page.get_by_role("navigation").get_by_role("link", name="Upload").click()
    page.get_by_label("Drop files here").set_input_files(dumps)
    page.get_by_role("button", name="Upload and diagnose").click()
    page.get_by_role("link", name="Go to the wave").click()
    expect(page.locator("h1")).to_have_text("Wave 1 of workgroup (5,2,0) in cluster (2,1,0)")
    expect(page.get_by_role("group", name="Call stack")).to_contain_text("workloads.cu:33")
    assert page.locator(".code tr.marked").count() == 1


@synthetic
def test_an_update_keeps_scroll_focus_typing_and_selection(site, browse):
    node = ScriptedNode(site, "gpu-07", job(2))
    run(site, [node], 20)
    page = browse(site, viewport={"width": 1000, "height": 300})
    page.get_by_label("Job", exact=True).press_sequentially("half typ")
    node.activity = ["stalled"] * 2
    run(site, [node], 10)
    scrolled = page.evaluate("scrollY")
    refresh(page)
    assert page.locator(".map a.stalled").count() == 2
    assert page.evaluate("[scrollY, document.activeElement.value]") == [scrolled, "half typ"]
    assert scrolled > 0

    run(site, [node], 20)
    refresh(page)
    sentence = page.locator("#incident-1 .lasted")
    sentence.select_text()
    run(site, [node], 20)
    with page.expect_response(page.url):
        page.evaluate("htmx.trigger('#refresher', 'refresh')")
    expect(page.locator("#pulse")).to_contain_text("paused")
    assert "30 s" in page.evaluate("getSelection().toString()")
    page.evaluate("getSelection().removeAllRanges()")
    refresh(page)
    expect(sentence).to_contain_text("50 s")


def test_a_lost_server_is_said_until_it_is_back(tmp_path, chromium):
    with tab(chromium) as page:
        with Server(tmp_path) as first:
            page.goto(f"{first.url}/sign-in?code={first.admin}")
        page.evaluate("htmx.trigger('#refresher', 'refresh')")
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
        with Server(tmp_path, port=int(first.url.rpartition(":")[2])):
            refresh(page)
            expect(page.locator("#connection")).to_be_hidden()
            page.context.clear_cookies()
            page.evaluate("htmx.trigger('#refresher', 'refresh')")
            expect(page.locator("h1")).to_have_text("Sign in")
        page.errors[:] = [
            each for each in page.errors if not re.search("ERR_CONNECTION|Failed to fetch", each)
        ]


@synthetic
def test_the_keyboard_reaches_a_gpu_and_the_search(site, browse):
    stalled_node(site)
    page = browse(site)
    page.locator(".legend a").last.focus()
    for key in ("Tab", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".readout")).to_have_text("gpu-07 GPU 1: stalled, in a hung job")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("GPU 1 of gpu-07")
    page.wait_for_load_state()
    page.keyboard.type("/4410\n")
    page.get_by_role("link", name="4410").click()
    expect(page.locator("h1")).to_have_text("Job 4410")


@synthetic
def test_the_theme_follows_the_system_until_it_is_switched(site, browse):
    stalled_node(site)
    page = browse(site, color_scheme="dark")

    def brightness():
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() < 50
    assert_accessible(page)
    page.get_by_role("button", name="theme").click()
    page.reload()
    assert brightness() > 200
    for path in ("/jobs", "/?group=job"):  # their links stand beside plain text
        page.goto(path)
        assert_accessible(page)

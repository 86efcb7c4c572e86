"""A slow job and where the time went, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.browser import PHONE, assert_accessible, assert_fits
from tests.simulation import Simulation
from wavewatch.agents.backends.simulated.fleets import build

pytestmark = pytest.mark.synthetic


def test_the_pages_show_the_pace_the_straggler_and_the_idle_job(site, browse):
    slow = build("throttled-gpu", 4, 5, site.now + 300)
    unused = build("blocked-on-storage", 2, 5, site.now, first_node=9)
    Simulation(site, slow + unused, interval_s=30).run(510)
    page, rank = browse(site), slow.truth.rank
    page.locator("#incidents").get_by_role("link", name="of its usual pace").click()
    expect(page.locator("main")).to_contain_text("Check the cooling")
    expect(page.get_by_role("button", name="Ignore this workload")).to_have_count(0)
    page.locator(".verdict").get_by_role("link", name=slow.truth.job).click()
    expect(page.locator("#pace")).to_contain_text("of its usual pace, for")
    assert 0 < page.locator("#pace rect.low").count() < page.locator("#pace rect").count()
    compared = page.get_by_role("group", name="Ranks compared")
    expect(compared.locator("tr", has_text="Core clock").get_by_role("link").first).to_have_text(
        f"rank {rank}"
    )
    expect(page.get_by_role("group", name="Each rank").locator("tr.marked")).to_contain_text("°C")
    assert_accessible(page)
    page.set_viewport_size(PHONE)
    assert_fits(page)

    page.goto("/")
    expect(page.locator(".map a.idle")).to_have_count(12)
    expect(page.locator(".map a.held")).to_have_count(2)
    page.get_by_role("link", name="2 held idle").click()
    expect(page.locator(".map a.c")).to_have_count(2)
    page.goto("/lost-hours#idle")
    expect(page.locator("#idle tbody tr")).to_contain_text([unused.truth.job])
    expect(page.locator("#time")).to_contain_text("Lost to slowness")
    assert_accessible(page)
    assert_fits(page)
    page.locator("#idle").get_by_role("link").click()
    expect(page.locator(".heading")).to_contain_text("held idle")

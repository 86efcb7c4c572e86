"""Real Chromium. Import the fixtures `chromium` and `browse` into a conftest.py or a test module."""

import functools
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.needs import program

DESK = {"width": 1440, "height": 900}
PHONE = {"width": 375, "height": 740}
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def launch():
    # The same engine without the browser's own windows, which cost more than the pages do.
    path = shutil.which("chromium-headless-shell") or program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--no-proxy-server"])


@contextmanager
def tab(browser, viewport=DESK, **options):
    """A page whose `errors` lists what its console complains of. Any that are left there fail the test."""
    with browser.new_context(viewport=viewport, **options) as session:
        session.set_default_timeout(PATIENCE_MS)
        page = session.new_page()
        errors = page.errors = []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: (errors.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        yield page
        assert not page.errors, page.errors


# Not for the session: Playwright keeps an event loop running in this thread, which other tests would meet.
@pytest.fixture(scope="module")
def chromium():
    with launch() as browser:
        yield browser


@pytest.fixture
def browse(chromium):
    """`browse(server)` gives a page at the fleet, signed in as an admin, or with `role=`; None for nobody."""
    pages = []
    with ExitStack() as tabs:

        def open_tab(server, role="admin", **options):
            page = tabs.enter_context(tab(chromium, base_url=server.url, **options))
            pages.append(page)
            if role == "admin":
                page.goto(f"/sign-in?code={server.admin}")  # the printed link would last only an hour
            elif role:
                page.goto("/sign-in")
                page.get_by_label("Token").fill(server.token(role))
                page.get_by_role("button", name="Sign in").click()
                page.wait_for_url("/")
            return page

        yield open_tab
        # A test's own server has stopped by now, and one tab may ask it again while another closes.
        for page in pages:
            page.errors = list(page.errors)


def refresh(page):
    """Has the page update itself now, and waits until it has."""
    page.evaluate(
        """() => new Promise((done) => {
            document.addEventListener("htmx:after:swap", () => done(), { once: true });
            htmx.trigger("#refresher", "refresh");
        })"""
    )


def click(page, name):
    """Presses a button, and waits for the page that follows."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def confirm(page, button, answer):
    """Presses a button that asks first. Gives what it said."""
    page.get_by_role("button", name=button).click()
    said = page.get_by_role("dialog").inner_text()
    click(page, answer)
    return said


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0, page.url


def assert_accessible(page):
    found = _axe().run(page).response["violations"]
    serious = [
        (each["id"], [(node["html"][:200], node["failureSummary"]) for node in each["nodes"][:3]])
        for each in found
        if each["impact"] in ("serious", "critical")
    ]
    assert serious == [], f"{page.url}: {serious}"


_axe = functools.cache(Axe)

"""In Chromium: bad input, a second click, buttons that destroy something, and adding a node."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

import wavewatch
from tests.app.accounts.people import PASSWORD, add_user, browser, signed_in
from tests.app.dashboard.hangs import stalled_node
from tests.browser import PHONE, assert_accessible, click, confirm, refresh
from tests.scripted import run
from tests.timelines import ok

pytestmark = pytest.mark.synthetic
RULE = {"Name": "long jobs", "Job": "train-*", "Stall: alert after": "600"}
CHANNEL = {"Name": "on-call", "Address": "http://127.0.0.1/hook", "Secret": "a secret"}
USER = {"Name": "bob", "Password, of": PASSWORD}
HARMLESS = """acknowledge unacknowledge stop-ignoring restore attach test probes sign-in sign-out
    add-node account new users tokens channels silences settings"""
# By page and button: good input, and for each bad value its field and the whole message.
BAD_INPUT = {
    ("/rules", "Add the rule"): (
        RULE,
        [
            ("Stall: alert after", "5m", "Enter a number of seconds, such as 300."),
            ("Memory threshold", "150", "Enter 100 or less."),
            ("Job", "a\tb", "Remove the tab, line break or other control character."),
            ("Node labels", "rack", "Write each label as name=value, as in rack=r01, zone=east."),
            ("Thresholds on gauges", "hot", "Write a limit as temperature_celsius > 85, or with <."),
            ("Name", " ", "Fill this in."),
        ],
    ),
    ("/silences", "Add the silence"): (
        {"Why": "known"},
        [
            (
                "Job",
                "",
                "Fill in a job, user, node, label or kernel. To silence everything, enter * as the node.",
            )
        ],
    ),
    ("/actions/settings", "Save the settings"): ({}, [("Most drained", "0", "Enter a number above 0.")]),
    ("/channels", "Save the channel"): (
        CHANNEL,
        [
            ("Name", "On Call", "Use up to 40 small letters, digits, - and _."),
            ("Only these owners", "a:b", re.compile("^'a:b' is no owner")),
        ],
    ),
    ("/users", "Add the user"): (USER, [("Name", "ann", "There is a user ann already.")]),
    ("/tokens", "Make the token"): ({"Name": "ci"}, [("Owners, to", "*", re.compile("is no owner"))]),
}


def field(form, label):
    return form.get_by_label(re.compile(rf"^\s*{re.escape(label)}")).first


def form_with(page, button):
    return page.locator("form", has=page.get_by_role("button", name=button, exact=True))


def assert_refused(page, button, typed, label, message):
    form = form_with(page, button)
    for name, text in typed.items():
        field(form, name).fill(text)
    form.get_by_role("button", name=button, exact=True).click()
    note, wrong = form.get_by_role("alert"), field(form, label)
    expect(note).to_have_text(message)
    expect(note).to_be_in_viewport(ratio=0.9)
    expect(wrong).to_be_focused()
    assert 0 < note.bounding_box()["y"] - wrong.bounding_box()["y"] < 60, label
    assert {name: field(form, name).input_value() for name in typed} == typed
    assert "status of 4" in page.errors.pop()


def test_a_bad_value_gets_a_plain_message_beside_its_field_and_the_input_is_kept(site, browse):
    add_user(site, "ann")
    stalled_node(site)
    page = browse(site, viewport=PHONE)
    for (path, button), (good, cases) in BAD_INPUT.items():
        page.goto(path)
        for label, text, message in cases:
            assert_refused(page, button, good | {label: text}, label, message)
            field(form_with(page, button), label).fill("")
    assert_accessible(page)

    page.goto("/incidents/1")
    page.get_by_role("button", name="Resolve…").click()
    assert_refused(page, "Resolve the incident", {"Why": "  "}, "Why", "Fill this in.")
    refresh(page)
    expect(page.get_by_role("dialog")).to_contain_text("Fill this in.")

    page.goto("/channels?labels=rack")
    expect(field(form_with(page, "Try it"), "Labels")).to_be_focused()

    page.goto("/rules")
    page.context.clear_cookies()
    field(page, "Name").fill("kept")
    page.get_by_role("button", name="Add the rule").click()
    expect(page.get_by_role("alert")).to_contain_text("You are signed out")
    assert (field(page, "Name").input_value(), "401" in page.errors.pop()) == ("kept", True)

    page.goto("/sign-in")
    wrong = {"Name": "ann", "Password": "wrong"}
    assert_refused(page, "Sign in", wrong, "Password", "The name or the password is wrong.")


def test_a_second_click_makes_no_second_record(site, browse):
    page, held = browse(site), []
    for path, button, typed, records in (
        ("/rules", "Add the rule", RULE, "rules"),
        ("/silences", "Add the silence", {"Job": "a", "Why": "b"}, "silences"),
        ("/tokens", "Make the token", {"Name": "ci"}, "tokens"),
    ):
        page.goto(path)
        before, form = len(site.items(records)), form_with(page, button)
        for name, text in typed.items():
            field(form, name).fill(text)
        page.route(path, lambda route: held.append(route), times=1)  # a slow server
        form.get_by_role("button").dblclick()
        field(form, name).press("Enter")
        with page.expect_navigation():
            held.pop().continue_()
        shown = page.locator(".command").count()
        page.reload()
        assert len(site.items(records)) == before + 1, path
    assert (shown, page.locator(".command").count()) == (1, 0)


def test_ignoring_a_workload_says_what_will_happen_and_is_undone(site, browse):
    node, page = stalled_node(site), browse(site, "operator")
    since = site.get("incidents/1")["since"]
    page.goto("/incidents/1")
    assert "even if they really hang" in confirm(page, "Ignore this workload for 7 days", "Ignore it")
    expect(page.locator("#ignored")).to_contain_text("ignored, and the job may still be stalled")
    expect(page.locator(".heading")).to_contain_text("ignored")
    assert (
        "resolved"
        not in page.locator(".heading, .verdict")
        .evaluate_all("all => all.map((each) => each.innerText).join()")
        .lower()
    )
    run(site, [node], 20)
    assert site.items("incidents", state="open") == []

    click(page, "Stop ignoring it")
    run(site, [node], 10)
    assert [each["since"] for each in site.items("incidents", state="open")] == [since]
    assert site.items("silences", expired=False) == []
    page.get_by_role("link", name="this job's incidents").click()
    expect(page.locator("#incident-2")).to_be_visible()


def test_removing_a_rule_says_what_will_happen_and_is_undone(site, browse):
    for name in ("first", "second"):
        ok(site.call("POST", "rules", json={"name": name, "match": {"user": "ann"}, "page_after_s": 1800}))
    rules, page = site.items("rules"), browse(site, "operator")
    page.goto("/rules")
    said = confirm(page, "Remove first", "Remove the rule")
    assert "user ann" in said and "Stall: alert after 1,800 s" in said
    assert site.items("rules") == rules[:1]
    click(page, "Restore first")
    assert site.items("rules") == rules
    assert page.get_by_role("button", name="Restore").count() == 0


def test_a_rule_is_restored_once_and_kept_for_30_days(server):
    admin = signed_in(server, token=server.admin)
    rule = ok(server.call("POST", "rules", json={"name": "quiet", "capture": False}))
    ok(server.call("DELETE", "rules/1"))
    assert [admin.post("/removed-rules/1/restore").status_code for _ in range(2)] == [303, 404]
    assert server.items("rules") == [rule]
    ok(server.call("DELETE", "rules/1"))
    for days, offered in ((29, True), (2, False)):
        server.now += days * 86_400
        assert ("Restore quiet" in signed_in(server, token=server.admin).get("/rules").text) == offered


def test_only_buttons_that_destroy_nothing_act_at_once():
    """Any other is a `forms.ask`."""
    templates = Path(wavewatch.__file__).parent / "templates"
    text = "".join(each.read_text() for each in templates.glob("**/*.html"))
    posted = set(re.findall(r'method="post" action="[^"]*/([a-z-]+)"', text))
    assert "acknowledge" in posted
    assert posted <= set(HARMLESS.split())


def test_the_command_runs_as_pasted_and_the_page_says_when_its_node_joins(site, browse, tmp_path):
    page = browse(site)
    click(page, "Make an agent token")
    command = page.locator(".command pre").first.inner_text()
    expect(page.locator("#joined")).to_contain_text("Waiting for a node")
    assert_accessible(page)

    checkout = str(Path(wavewatch.__file__).parents[1])
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "PYTHONPATH": checkout}
    bare |= {"WAVEWATCH_BACKEND": "simulated", "WAVEWATCH_NODES": "1"}
    with subprocess.Popen(["sh", "-c", command], env=bare, start_new_session=True) as agent:
        try:
            expect(page.locator("#joined")).to_contain_text(re.compile("sim-.* joined just now"))
        finally:
            os.killpg(agent.pid, 9)
    assert page.locator(".command pre").first.inner_text() == command

    page.reload()
    assert "ww_" not in page.content() + str(site.items("audit"))
    assert [each["role"] for each in site.items("tokens")] == ["agent", "admin"]


def test_a_missing_page_has_the_usual_menu(site, browse):
    page = browse(site)
    menu = page.locator(".side").inner_text()
    for path, status, words in (
        ("/no/such/page", 404, "There is nothing at this address."),
        ("/incidents/9", 404, "There is no incident 9."),
        ("/incidents/nine", 404, "There is nothing at this address."),
        ("/rules/1/remove", 405, "Method Not Allowed."),
        ("/incidents?state=shut", 422, "State: choose open or resolved."),
    ):
        assert page.goto(path).status == status
        assert (page.locator(".side").inner_text(), page.get_by_role("alert").inner_text()) == (menu, words)
    page.get_by_role("link", name="Open it without filters").click()
    page.wait_for_url("/incidents")
    assert "Sign out" in menu and "Sign out" not in browser(site).get("/no/such/page").text
    page.errors[:] = [each for each in page.errors if "status of 4" not in each]

"""Walks the demo in Chromium: each count and state is the same in the pages, the API and the metrics."""

import gc
import re
from collections import Counter
from urllib.parse import quote

import pytest

from tests.app.metrics.test_metrics import get, parse
from tests.browser import PHONE, assert_accessible, assert_fits, tab
from tests.serving import Server
from wavewatch.agents.backends.simulated.showcase import showcase
from wavewatch.app.core.settings import Settings
from wavewatch.cli.demo_fleet import DemoFleet

pytestmark = pytest.mark.synthetic
TRUTHS = {each.scenario: each for each in reversed(showcase(0).truths)}  # the first of each
USAGES = {"working": "working", "in hung jobs": "hung", "held idle": "held-idle", "in paused jobs": "paused"}
USAGES |= {"free": "free", "unavailable": "unavailable", "unknown": "unknown"}
_READ = """async ([path, selectors]) => {
    const page = new DOMParser().parseFromString(await (await fetch(path)).text(), "text/html");
    const read = (each) => ({ text: each.textContent.trim().replace(/\\s+/g, " "), ...Object.fromEntries(
        [...each.attributes].map(({ name, value }) => [name, value])) });
    return selectors.map((selector) => [...page.querySelectorAll(selector)].map(read));
}"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """With its clock stopped."""
    folder = tmp_path_factory.mktemp("demo")
    fleet = DemoFleet(Settings(data=folder), 0)
    fleet.play_past_hour()
    gc.unfreeze()
    fleet.context.database.engine.dispose()
    with Server(folder, now=fleet.context.now()) as server:
        yield server


@pytest.fixture(scope="module")
def page(demo, chromium):
    with tab(chromium, base_url=demo.url) as opened:
        opened.goto(f"/sign-in?code={demo.admin}")
        yield opened


def texts(page, path, *selectors):
    return [[each["text"] for each in found] for found in page.evaluate(_READ, [path, selectors])]


def elements(page, path, selector):
    return page.evaluate(_READ, [path, [selector]])[0]


def words(state):
    return state.replace("-", " ")


def cells(demo, **query):
    groups = demo.get("fleet/map", **query)["groups"]
    return {gpu["id"]: gpu for group in groups for node in group["nodes"] for gpu in node["gpus"]}


def test_each_number_at_the_top_leads_to_just_that_many_and_they_add_up(demo, page):
    totals = {}
    for link in elements(page, "/", "a.total"):
        number, label = link["text"].split(" ", 1)
        totals[label] = float(number.replace(",", "")), link["href"]
    losses, fleet, metrics = demo.get("fleet/losses"), demo.get("fleet/map"), parse(get(demo).text)

    count, path = totals.pop("open incidents")
    everything = demo.items("incidents", state="open")
    leading = [f"incident-{each['id']}" for each in everything if not each["folded_into"]]
    assert [each["id"] for each in elements(page, path, "tbody tr")] == leading
    assert count == len(leading) == losses["open_incidents"] < len(everything)
    assert count == sum(value for _, value in metrics["wavewatch_incidents_open"])
    assert (
        metrics["wavewatch_incidents_folded"][0][1] == losses["folded_incidents"] == len(everything) - count
    )

    hours, path = totals.pop("GPU-hours lost in 24 h")
    assert hours == round(losses["gpu_hours_lost_in_a_day"], 1)
    for rows in (texts(page, path, "td:nth-child(3)")[0], texts(page, "/incidents", "td.lost")[0]):
        assert sum(float(each.split()[0]) for each in rows) == pytest.approx(hours, abs=0.05 * len(rows))
    assert sum(each["gpu_hours_counted"] for each in demo.items("incidents")) == pytest.approx(
        hours, abs=0.06
    )

    count, path = totals.pop("nodes")
    assert (
        count
        == len(elements(page, path, '[aria-label="Nodes"] tbody tr'))
        == len(metrics["wavewatch_node_up"])
    )

    for count, path in totals.values():
        assert len(elements(page, path, ".map a.c")) == count, path
    gpus, _ = totals.pop("GPUs")
    usages = {USAGES[label]: count for label, (count, _) in totals.items()}
    assert usages == fleet["usages"]
    assert sum(usages.values()) == gpus == len(demo.items("gpus", limit=1000))
    assert gpus == len(metrics["wavewatch_gpu_health"])
    assert (usages["hung"], usages["held-idle"]) == (losses["gpus_held"], losses["gpus_held_idle"])

    for link in elements(page, "/", ".legend a:has(.c)"):
        assert len(elements(page, link["href"], ".map a.c")) == int(link["text"].split()[0]), link


def test_a_job_has_one_status(demo, page):
    jobs = demo.items("jobs")
    by_name = {each["name"]: each["status"] for each in jobs}
    expected = dict.fromkeys(("parallel-groups", "blocked-on-storage", "silent-node", "lost-gpu"), "hung")
    expected |= {"throttled-gpu": "slow", "idle-service": "held-idle", "healthy": "running"}
    assert {name: by_name[TRUTHS[name].job] for name in expected} == expected

    assert texts(page, "/jobs", "td:nth-child(2) .badge") == [[words(each["status"]) for each in jobs]]
    on_the_map = {
        each["href"]: each["text"] for each in elements(page, "/?group=job", 'h3 a[href^="/jobs/"]')
    }
    assert on_the_map == {f"/jobs/{each['id']}": words(each["status"]) for each in jobs}
    for status, count in Counter(by_name.values()).items():
        assert len(elements(page, f"/jobs?status={status}", "tbody tr")) == count
    for job in jobs:
        assert texts(page, f"/jobs/{job['id']}", ".heading .badge")[0][0] == words(job["status"])
        hits = demo.items("search", q=job["name"], kind="job")
        assert {hit["path"]: hit["status"] for hit in hits}[f"/jobs/{job['id']}"] == job["status"]
        usages = {each["usage"] for each in cells(demo, job_id=job["id"]).values()}
        assert usages == {job["status"]} or usages <= {"working", "paused"}, job
        assert ("hung" in usages) == (job["status"] == "hung")


def test_a_node_and_a_gpu_have_one_state_and_one_health(demo, page):
    nodes, gpus, metrics = demo.items("nodes"), demo.items("gpus", limit=1000), parse(get(demo).text)
    for name, records, keys in (
        ("gpu_state", gpus, ("node", "pci_address", "state")),
        ("gpu_health", gpus, ("node", "pci_address", "health")),
        ("node_health", [each | {"node": each["name"]} for each in nodes], ("node", "health")),
    ):
        series = [labels for labels, _ in metrics[f"wavewatch_{name}"] if "partition" not in labels]
        assert {tuple(map(each.get, keys)) for each in series} == {
            tuple(map(each.get, keys)) for each in records
        }
    assert demo.get("fleet/map")["states"] == Counter(demo.get("gpu-states")["states"])

    on_the_map, titles = (
        cells(demo),
        {each["href"]: each["title"] for each in elements(page, "/", ".map a.c")},
    )
    for gpu in gpus:
        assert (on_the_map[gpu["id"]]["state"], on_the_map[gpu["id"]]["health"]) == (
            gpu["state"],
            gpu["health"],
        )
        assert re.search(f": {gpu['state']}(,|$)", titles[f"/gpus/{quote(gpu['id'], '@:')}"])

    def usage_words(gpu):
        cell = on_the_map[gpu["id"]]
        plain = {"hung": ["in a hung job"], "held-idle": ["held idle"], "paused": ["in a paused job"]}
        return [f"suspect in #{cell['suspect_in']}"] if cell["suspect_in"] else plain.get(cell["usage"], [])

    in_the_list = texts(
        page, "/nodes", *(f'[aria-label="Nodes"] td:nth-child({n}) > .badge:first-child' for n in (2, 3))
    )
    for node, state, health in zip(nodes, *in_the_list, strict=True):
        assert (state.removeprefix("GPU "), health) == (words(node["state"]), node["health"])
        own = [gpu for gpu in gpus if gpu["node"] == node["name"]]
        heading, rows = texts(page, f"/nodes/{node['name']}", ".heading .badge", '[aria-label="GPUs"] .badge')
        assert (heading[0], f"health {health}" in heading) == (state, True)
        assert rows == [
            each for gpu in own for each in (words(gpu["state"]), *usage_words(gpu), gpu["health"])
        ]
    for gpu in {(each["state"], each["health"], *usage_words(each)): each for each in gpus}.values():
        (heading,) = texts(page, f"/gpus/{gpu['id']}", ".heading .badge:not(.origin)")
        assert heading == [words(gpu["state"]), *usage_words(gpu), f"health {gpu['health']}"]


def test_a_link_and_a_queue_have_one_state(demo, page):
    def gpu_of(scenario):
        truth = TRUTHS[scenario]
        return demo.get(f"gpus/{demo.items('gpus', node=truth.node)[truth.gpu_index or 0]['id']}")

    for scenario, state, wires in (
        ("lost-gpu", "down", 1),
        ("silent-node", "unknown", 4),
        ("deadlock", "up", 8),
    ):
        gpu = gpu_of(scenario)
        assert set(gpu["link_states"]) == {state}
        assert texts(page, f"/gpus/{gpu['id']}", '[aria-label="Links"] .badge') == [gpu["link_states"]]
        assert len(elements(page, f"/nodes/{gpu['node']}", f".drawing path.host.{state}")) >= wires
        assert elements(page, f"/nodes/{gpu['node']}", f".drawing path.{state}:not(.host)")
    assert texts(page, f"/nodes/{TRUTHS['silent-node'].node}", "#processes .badge") == [["silent"] * 4]

    gpu, stuck = gpu_of("stuck-queue"), TRUTHS["stuck-queue"].queue
    assert [each["id"] for each in gpu["queue_states"] if each["state"] == "stuck"] == [stuck]
    (incident,) = demo.items("incidents", gpu=gpu["id"])
    for path in (f"/gpus/{gpu['id']}", f"/captures/{incident['capture_id']}"):
        assert texts(page, path, '[aria-label="Queues"] tr.marked td:first-child') == [[str(stuck)]]


def test_a_row_says_which_incident_whose_job_the_cause_where_and_what_to_do(demo, page):
    for incident in demo.items("incidents", state="open"):
        cause, row = incident["cause"], f"#incident-{incident['folded_into'] or incident['id']}"
        which, why, job, where, step = (
            each for (each,) in texts(page, "/incidents", *(f"{row} td:nth-child({n})" for n in range(1, 6)))
        )
        if incident["folded_into"]:
            assert why.endswith(f"includes #{incident['id']}")
            continue
        assert which.startswith(f"#{incident['id']} ")
        assert job == " of ".join(filter(None, (incident["job_name"], incident["user"])))
        assert (incident["node"] or "no single rank") in where
        assert not cause["file"] or f"{cause['file'].rpartition('/')[2]}:{cause['line']}" in why
        assert step == demo.get(f"incidents/{incident['id']}/story")["next_steps"][0]


def test_the_suspect_has_another_shape_than_its_63_victims(demo, page):
    truth = TRUTHS["parallel-groups"]
    page.goto(f"/?job={truth.job}")
    shapes = page.locator(".map a.c").evaluate_all(
        "cells => cells.map((each) => [getComputedStyle(each).borderRadius, each.title])"
    )
    assert Counter(shape for shape, _ in shapes) == {"3px": 63, "50%": 1}
    (title,) = [title for shape, title in shapes if shape == "50%"]
    assert title.startswith(f"{truth.node} GPU {truth.gpu_index}: stalled, the suspect in incident")


def test_on_a_phone_the_first_incident_is_whole_on_the_first_screen(demo, chromium):
    with tab(chromium, PHONE, base_url=demo.url, color_scheme="dark") as phone:
        phone.goto(f"/sign-in?code={demo.admin}")
        step = phone.locator("#incidents td.step").first.bounding_box()
        assert step["y"] + step["height"] < PHONE["height"]
        assert step["x"] + step["width"] < PHONE["width"]
        assert_fits(phone)
        assert_accessible(phone)

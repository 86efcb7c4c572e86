"""Health in the API, the map and the metrics, and rules on gauges."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.browser import assert_accessible, browse, chromium  # noqa: F401
from tests.scripted import run
from tests.timelines import incidents, leap, ok, pages, spread, the, xid

pytestmark = pytest.mark.synthetic


def healths(server):
    """Of the first node and its GPUs. The API, the map and the metrics must agree."""
    node, gpus = server.items("nodes")[0], [each["health"] for each in server.items("gpus", node="gpu-0")]
    cells = ok(server.call("GET", "fleet/map"))["groups"][0]["nodes"][0]["gpus"]
    assert [each["health"] for each in cells] == gpus
    lines = server.http.get("/metrics", headers={"authorization": f"Bearer {server.admin}"}).text.splitlines()
    series = [each for each in lines if "_health{" in each and 'node="gpu-0"' in each]
    assert [each.split('health="')[1].partition('"')[0] for each in series] == [node["health"], *gpus]
    return node["health"], gpus


def test_a_paging_xid_is_critical_until_an_operator_resolves_it(server):
    nodes = spread(server, [2, 1])
    assert healths(server) == ("ok", ["ok", "ok"])
    nodes[0].report(xid(48, "critical", 1))
    run(server, nodes, 10)
    assert healths(server) == ("critical", ["ok", "critical"])
    assert server.items("nodes")[1]["health"] == "ok"
    shown = ok(server.call("GET", "fleet/map", params={"health": "critical"}))
    assert shown["matching_healths"] == {"critical": 1}
    assert [each["index"] for each in shown["groups"][0]["nodes"][0]["gpus"]] == [1]

    ok(
        server.call(
            "POST", f"incidents/{the(server, 'gpu')['id']}/resolution", json={"note": "It was reset."}
        )
    )
    run(server, nodes, 10)
    assert healths(server) == ("ok", ["ok", "ok"])


def test_a_users_bug_is_no_fault_of_the_gpu(plain):
    (node,) = spread(plain, [2])
    node.report(xid(13, "warning", 0, pid=100, action="Look for the bug in the job."), xid(92, "warning", 1))
    run(plain, [node], 10)
    assert healths(plain) == ("warning", ["ok", "warning"])


def test_silence_is_unknown_and_ends_no_fault(plain):
    (node,) = spread(plain, [2])
    node.activity[0] = "lost"
    run(plain, [node], 10)
    node.silent = True
    leap(plain, [node], 90)
    assert healths(plain) == ("critical", ["critical", "unknown"])
    node.silent, node.activity[0] = False, "working"
    run(plain, [node], 20)
    assert healths(plain) == ("ok", ["ok", "ok"])


def test_the_map_shows_a_faulty_gpu_that_is_idle(plain, browse):  # noqa: F811
    (node,) = spread(plain, [2])
    node.activity[1] = "idle"
    node.report(xid(48, "critical", 1))
    run(plain, [node], 10)
    page = browse(plain)
    expect(page.locator(".map .c.critical")).to_have_attribute(
        "title", "gpu-0 GPU 1: idle, held by a job, health critical"
    )
    page.get_by_label("Colour by").select_option("health")
    expect(page.locator(".map .c.ok")).to_have_count(1)
    assert_accessible(page)
    page.locator(".map .c.critical").click()
    expect(page.get_by_text("health critical")).to_be_visible()


def with_gauges(node, **by_gauge):
    read = type(node).read

    def reading(gpu, now):
        (card,) = read(node, gpu, now)
        values = {name: each[gpu.index] for name, each in by_gauge.items()}
        return [replace(card, gauges=replace(card.gauges, **values))]

    node.read = reading


def test_limits_on_gauges(plain, receiver):
    (node,) = spread(plain, [3])
    node.processes[2], node.activity[2] = None, "idle"
    ok(
        plain.call(
            "POST", "rules", json={"name": "heat", "limits": ["Temperature_Celsius>85"], "page_after_s": 60}
        )
    )
    ok(plain.call("POST", "rules", json={"name": "clocks", "limits": ["core_clock_mhz < 1000"]}))
    with_gauges(node, temperature_celsius=[85, None, 40], core_clock_mhz=[1900, 1900, 345])
    run(plain, [node], 60)
    assert incidents(plain, "node") == []

    with_gauges(node, temperature_celsius=[93, None, 40], core_clock_mhz=[1900, 345, 345])
    run(plain, [node], 110)
    (page,) = pages(receiver)
    assert (
        page["summary"] == "GPU 0 of gpu-0 has temperature_celsius at 93, and its upper "
        "limit is 85. 1 more GPU is past a limit."
    )

    with_gauges(node, temperature_celsius=[84.5, None, 40], core_clock_mhz=[1900, 1900, 345])
    run(plain, [node], 40)
    assert the(plain, "node")["resolved_at"] is None
    with_gauges(node, temperature_celsius=[70, None, 40])
    run(plain, [node], 40)
    assert the(plain, "node")["resolution"] == "recovered"


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("heat > 3", "no gauge heat"),
        ("power_watts = 3", "write a limit"),
        ("power_watts > 3W", "no number"),
        ("power_watts > nan", "no number"),
    ],
)
def test_a_bad_limit_is_refused(plain, limit, words):
    response = plain.call("POST", "rules", json={"name": "bad", "limits": [limit]})
    assert (response.status_code, words in response.text) == (422, True)


def test_limits_in_the_rules_form(plain, browse):  # noqa: F811
    page = browse(plain)
    page.goto("/rules")
    page.get_by_label("Name").fill("heat")
    page.get_by_label("Thresholds on gauges").fill("temperature_celsius>85, power_watts > 7e2")
    page.get_by_role("button", name="Add the rule").click()
    expect(page.get_by_text("temperature_celsius > 85, power_watts > 700").first).to_be_visible()

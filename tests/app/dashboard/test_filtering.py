"""In Chromium: the map's filters, and the keyboard and the Back button in every form that filters."""

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.test_fleet import cells
from tests.browser import refresh, tab
from tests.scripted import ScriptedNode, job, run
from tests.serving import Server
from wavewatch.model.processes import Process

pytestmark = pytest.mark.synthetic
LONG = "sweep-" + "x" * 90


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Three jobs are called Train: two of Ann's on one node, and one of Bob's. Ann's second one hangs."""
    with Server(tmp_path_factory.mktemp("filters")) as server:
        ann = [job(2, "Train", job=f"slurm:{n}", user="ann")[n] for n in range(2)]
        lone = Process(pid=792, program="workloads", start_ticks=1)
        nodes = [
            ScriptedNode(server, "n1", ann, labels={"rack": "A1"}),
            ScriptedNode(server, "n2", [*job(1, "Train", job="slurm:2", user="bob"), lone]),
            ScriptedNode(server, "n3", [*job(1, LONG), None]),
        ]
        nodes[2].activity[1] = "idle"
        run(server, nodes, 20)
        nodes[0].activity[1] = "stalled"
        run(server, nodes, 40)
        yield server


@pytest.fixture(scope="module")
def page(site, chromium):
    with tab(chromium, base_url=site.url) as opened:
        opened.goto(f"/sign-in?code={site.admin}")
        yield opened


def shown(page):
    return [
        title.partition(":")[0]
        for title in page.locator(".map a.c").evaluate_all("all => all.map((a) => a.title)")
    ]


def apply(page, label, text):
    page.goto("/")
    page.get_by_label(label, exact=True).fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_a_job_is_found_by_its_name_as_the_list_shows_it_in_any_case_and_with_stray_spaces(site, page):
    page.goto("/jobs")
    cut = page.get_by_role("link", name="sweep-").inner_text()
    lone = page.get_by_role("link", name="workloads").inner_text()
    assert (cut[-1], lone) == ("…", "workloads 792")
    for typed, gpu in ((lone, "n2 GPU 1"), (" WORKLOADS  792 ", "n2 GPU 1"), (cut, "n3 GPU 0")):
        apply(page, "Job", typed)
        assert shown(page) == [gpu]
    assert cells(site, job="workloads") == {None: ["n2/1"]}
    assert cells(site, user=" Ann") == cells(site, label=" Rack = a1 ,") == {None: ["n1/0", "n1/1"]}
    assert cells(site, job="trai") == cells(site, job_id=99) == cells(site, label="rack=") == {}


def test_jobs_of_one_name_stay_apart(page):
    apply(page, "Job", "train ")
    expect(page.locator(".map h3")).to_have_text(
        ["Train of ann, 1 GPU hung", "Train of ann, 1 GPU running", "Train of bob, 1 GPU running"]
    )
    assert page.locator(".map a.c.hung, .map a.c.culprit").count() == 1
    with page.expect_navigation():
        page.locator(".map h3").nth(1).get_by_role("link", name="Train").click()
    assert shown(page) == ["n1 GPU 0"]


@pytest.mark.parametrize(
    ("path", "chip", "rows"),
    [
        ("/?state=stalled", "State: stalled", ".map a.c"),
        ("/?health=critical", "Health: critical", ".map a.c"),
        ("/?usage=free", "Free", ".map a.c"),
        ("/?suspect=true", "Suspects", ".map a.c"),
        ("/?job_id=1", "Job: Train", ".map a.c"),
        ("/?fact=driver%3D1", "Fact: driver=1", ".map a.c"),
        ("/?differs=true", "Nodes with drift", ".map a.c"),
        ("/jobs?user=bob", "User: bob", "tbody tr"),
        ("/jobs?running=false", "Ended", "tbody tr"),
        ("/nodes?agent_version=0.0.1", "Agent: 0.0.1", "tbody tr"),
    ],
)
def test_a_filter_from_a_link_shows_and_can_be_cleared(page, path, chip, rows):
    page.goto(path)
    before = page.locator(rows).count()
    with page.expect_navigation():
        page.locator(".chip", has_text=chip).click()
    assert (page.locator(".chip").count(), page.locator(rows).count() > before) == (0, True)


@pytest.mark.parametrize("path", ["/", "/incidents", "/captures"])
def test_an_arrow_key_moves_in_a_list_and_back_restores_the_controls(page, path):
    page.goto(path)
    form = page.get_by_role("form", name="Filters")
    values = "form => [...new FormData(form)]"
    before, lists = form.evaluate(values), form.locator("select:has(option + option)").all()
    page.evaluate("document.addEventListener('submit', () => (window.submitted = true))")
    for each in lists:
        each.press("ArrowDown")
    refresh(page)
    assert [each.evaluate("list => list.selectedIndex") for each in lists] == [1] * len(lists)
    assert (page.evaluate("window.submitted"), page.url.endswith(path)) == (None, True)

    form.locator("input:visible").first.fill("typed")
    with page.expect_navigation():
        lists[0].press("Enter")
    assert form.evaluate(values) != before
    page.go_back()
    expect(form.locator("input:visible").first).to_have_value("")
    assert form.evaluate(values) == before


def test_a_choice_with_the_mouse_applies_at_once_and_back_undoes_it(page):
    page.goto("/")
    with page.expect_navigation():
        page.get_by_label("Group by").select_option("user")
    assert page.locator(".map h3").count() == 3
    page.go_back()
    expect(page.get_by_label("Group by")).to_have_value("")
    assert page.locator(".map h3").count() == 0

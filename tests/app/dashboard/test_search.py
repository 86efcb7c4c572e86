"""The search finds what people paste, and says when there is more."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.hangs import store, with_looks
from tests.scripted import ScriptedNode, job, run

pytestmark = pytest.mark.synthetic


def two_kernels(look):
    (first,) = look.dispatches
    second = replace(first, id="second", kernel="void scatter_rows<8>(float*, int)")
    return replace(look, dispatches=(first, second))


def found(server, text, **more):
    return [(hit["kind"], hit["path"]) for hit in server.items("search", q=text, **more)]


def test_a_user_an_address_as_nvidia_smi_prints_it_and_a_second_kernel_are_found(server):
    node = ScriptedNode(server, "n1", [*job(1, user="Ada", slurm_account="physics"), *[None] * 10])
    run(server, [node], 10)
    assert found(server, "ada") == [("user", "/jobs?user=Ada"), ("job", "/jobs/1")]
    assert found(server, "physics") == [("job", "/jobs/1")]
    for address in ("00000000:0B:00.0", "0000:0b:00.0", "PCI:0000:0b:00", "0B:00.0"):
        assert found(server, address) == [("gpu", "/gpus/GPU-n1-10")], address
    assert found(server, "00000001:0B:00.0") == []

    store(server, with_looks("stuck", two_kernels))
    for name, kernel in (
        ("Scatter_", "scatter_rows"),
        ("void scatter_rows<8>(float*, int)", "scatter"),
        ("gemm", "gemm"),
    ):
        ((kind, path),) = found(server, name)
        assert (kind, kernel in server.get(path[1:])["diagnosis"]["kernel"]) == ("kernel", True)

    node.activity[0] = "stalled"
    run(server, [node], 40)
    assert found(server, "#1") == found(server, "Incident 1") == [("incident", "/incidents/1")]


def test_what_many_nodes_have_is_counted_and_can_be_listed_whole(site, browse):
    nodes = [ScriptedNode(site, f"n{n}", job(2, f"run-{n}", user="ada")) for n in range(23)]
    run(site, nodes, 10)
    page = browse(site)
    page.get_by_role("searchbox").fill("00000000:02:00.0")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="23 results")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(20)
    page.get_by_role("link", name="Show all 23 GPUs").click()
    expect(page.locator("tbody tr")).to_have_count(23)

    for text, kind, count in (("0000:0", "gpu", 46), ("run-", "job", 23), ("n", "node", 23)):
        assert site.get("search/counts", q=text)[kind] == count
        paths, cursor = [], "0"
        while cursor:
            listing = site.get("search", q=text, kind=kind, limit=7, cursor=cursor)
            paths, cursor = paths + [hit["path"] for hit in listing["items"]], listing["next"]
        assert len(paths) == len(set(paths)) == count

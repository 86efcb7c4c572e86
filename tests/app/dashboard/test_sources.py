"""The source around a wave's line: from the node, from a person on the page, or from an upload."""

import lzma
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete, select

from tests.app.dashboard.hangs import HTML, read, stalled_node, store
from tests.app.uploading import upload
from tests.browser import PHONE, assert_accessible, assert_fits
from tests.looks import findings
from tests.needs import shared
from tests.serving import Server
from wavewatch.app.captures.tables import captures, supplied_sources
from wavewatch.model.sources import SourceFile

WAVE = "/workgroups/3,0,0/waves/1"
TEXT = "__global__ void gemm_fwd(float*) {\n" + "".join(f"\tstep{n}();\n" for n in range(2, 41))
TEXT = TEXT.replace("step7();", "while (a<b) {} // <script>alert(1)</script>\x1b[2J")


def supply(site, path, content, token=None):
    headers = HTML | {"Authorization": f"Bearer {token or site.admin}"}
    return site.http.post(f"/{path}/source", files={"file": ("mine.cu", content)}, headers=headers)


@pytest.mark.synthetic
def test_a_person_supplies_it_on_the_page_and_removes_it(site, browse):
    path = store(site, findings("stuck")) + WAVE
    page = browse(site, viewport=PHONE)
    page.goto(f"/{path}")
    expect(page.locator("#source")).to_contain_text("gemm.cu did not come with this capture")

    def choose(text):
        file = {"name": "gemm.cu", "mimeType": "text/plain", "buffer": text.encode()}
        page.get_by_label("Your copy of gemm.cu").set_input_files(file)
        with page.expect_navigation():
            page.get_by_role("button", name="Show the source").click()

    choose("int main() {}\n")
    expect(page.locator("#source .notice")).to_contain_text(
        "may not match the binary: the binary names line 7"
    )
    choose(TEXT)
    assert page.locator("#source tr.marked td").all_inner_texts() == [
        "7",
        "    while (a<b) {} // <script>alert(1)</script>\\x1b[2J",
    ]
    assert (page.locator("#source tr").count(), page.locator("#source .notice").count()) == (15, 0)
    assert_fits(page)
    assert_accessible(page)
    page.get_by_role("button", name="Remove the supplied lines").click()
    page.get_by_role("button", name="Remove them").click()
    expect(page.locator("#source")).to_contain_text("did not come with this capture")


@pytest.mark.synthetic
def test_only_the_near_lines_are_kept_and_they_outlast_a_restart_and_a_bad_file(tmp_path):
    with Server(tmp_path) as site:
        path = store(site, findings("stuck")) + WAVE
        assert supply(site, path, TEXT).status_code == 303
        for content, why in (
            (b"", "empty"),
            (b"\x7fELF\0", "binary or UTF-16"),
            (b"x" * (2**20 + 1), "larger than 1 MiB"),
        ):
            refused = supply(site, path, content)
            assert refused.status_code in (400, 413, 422) and f"not taken: it is {why}" in refused.text
        assert supply(site, path, "other", site.token("viewer")).status_code == 403
    with Server(tmp_path) as site:
        source = site.get(f"{path}/source")
    assert (list(source["lines"]), source["supplied"], source["mismatch"]) == (
        [str(n) for n in range(1, 16)],
        True,
        None,
    )
    assert not any(b"step16" in each.read_bytes() for each in tmp_path.glob("wavewatch.db*"))


@pytest.mark.synthetic
@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        ({"lines": {7: "spin();"}}, "The node read this file"),
        (
            {"lines": {7: "spin();"}, "mismatch": "it was changed"},
            "may not match the binary:</strong> it was changed",
        ),
        ({"problem": "it is no regular file"}, "gemm.cu is not shown: it is no regular file"),
        (None, "--send-source"),
    ],
)
def test_what_the_node_has_sent(site, sent, shown):
    node = stalled_node(site)
    site.call("POST", "nodes/gpu-07/processes/100/captures")
    files = (SourceFile(file="/src/gemm.cu", **sent),) if sent else ()
    node.answer(100, replace(findings("stuck"), source_files=files))
    assert shown in read(site, f"/captures/1/dispatches/0{WAVE}", "viewer")


def test_an_upload_of_real_dumps_with_their_source(site):
    files = {
        f"cluster.{n}.nvcudmp": lzma.decompress(
            shared(f"data/nvidia/dumps/cluster.{n}.nvcudmp.xz").read_bytes()
        )
        for n in (1, 2)
    }
    text = shared("workloads/workloads.cu").read_text()
    capture = upload(site, files | {"workloads.cu": text.encode()})
    assert site.get(f"captures/{capture['id']}")["diagnosis"]["unread"] == []
    source = site.get(f"captures/{capture['id']}/dispatches/0/workgroups/5,2,0/waves/1/source")
    assert (source["lines"]["33"], source["mismatch"]) == (text.split("\n")[32], None)
    assert "while" in source["lines"]["33"]


@pytest.mark.synthetic
def test_a_second_file_replaces_the_first_and_both_go_with_the_capture(server):
    path = store(server, findings("stuck")) + WAVE
    assert [supply(server, path, text).status_code for text in ("other", TEXT)] == [303, 303]
    assert server.get(f"{path}/source")["lines"]["8"] == "    step8();"
    with server.context.database.write() as db:
        db.execute(delete(captures))
        assert db.execute(select(supplied_sources)).all() == []

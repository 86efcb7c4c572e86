"""Uploads and ended jobs, in Chromium."""

import signal
from dataclasses import replace

import msgspec
import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from tests.app.dashboard.hangs import stalled_node
from tests.app.dashboard.test_names import HOSTILE, UNBROKEN
from tests.app.ingest.uploads.test_reader import readers
from tests.app.judging.test_probed_causes import RECEIVING, probe
from tests.app.uploading import found, upload, xid_log
from tests.browser import DESK, PHONE, assert_accessible, assert_fits
from tests.needs import shared
from tests.scripted import run
from tests.serving import Server, eventually
from tests.timelines import xid
from wavewatch.app.captures.tables import captures
from wavewatch.app.ingest.uploads import service
from wavewatch.model.causes import CauseSuspect, SourceLine, cause_of
from wavewatch.model.saved import UnreadFile
from wavewatch.model.verdicts import Claim, Diagnosis

synthetic = pytest.mark.synthetic


def choose(page, **files):
    chosen = [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    page.get_by_label("Drop files here").set_input_files(chosen)


def submit(page):
    page.get_by_role("button", name="Upload and diagnose").click()


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def assert_usable(page):
    for scheme, viewport in (("dark", PHONE), ("light", DESK)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(viewport)
        assert_fits(page)
        assert_accessible(page)


def test_a_recorded_hang_is_shown_as_a_case_and_stored_once(site, browse):
    archive = shared("data/hangs/data-loader.tar.xz")
    page = browse(site, "operator")
    for repeats in (0, 1):
        page.goto("/upload")
        page.get_by_label("Drop files here").set_input_files(archive)
        submit(page)
        expect(page.locator("h1")).to_have_text("data-loader.tar.xz")
        expect(page.get_by_text("This was uploaded before")).to_have_count(repeats)
    for text in ("data loader", "rank 2, pid 2866", "worker.py:93", "fix the job"):
        expect(page.locator(".verdict .facts")).to_contain_text(text)
    expect(card(page, "Stacks").locator("summary", has_text="suspect")).to_contain_text("rank 2")
    assert page.locator(".claims figcaption", has_text="py-spy.rank2").count()
    assert_usable(page)


@synthetic
def test_the_bar_shows_the_sending_and_then_the_reading(site, browse):
    page = browse(site)
    page.goto("/upload")
    network = page.context.new_cdp_session(page)
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 100_000}
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", slow)
    choose(page, dmesg=xid_log() + b"[ 13.0] usb 1-1: new device\n" * 2**18)
    submit(page)
    expect(page.get_by_role("status")).to_contain_text("of 7.0 MiB")
    assert 0 < page.get_by_role("progressbar").evaluate("bar => bar.position") < 1
    assert_usable(page)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("progressbar")).to_be_hidden()
    network.send("Network.emulateNetworkConditions", slow | {"uploadThroughput": -1})
    page.get_by_label("Name", exact=True).fill("night run")
    submit(page)
    (reader,) = eventually(readers)
    reader.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("status")).to_have_text("Reading the files…")
    finally:
        reader.send_signal(signal.SIGCONT)
    expect(page.locator("h1")).to_have_text("night run")
    assert found(site) == [1]


@synthetic
def test_a_refusal_keeps_the_form_and_so_does_a_restart(tmp_path, browse, monkeypatch):
    monkeypatch.setattr(service, "MOST_FILES", 2)
    with Server(tmp_path) as server:
        page = browse(server)
        page.goto("/upload")
        page.get_by_label("Name", exact=True).fill("night run")
        problem = page.locator("#problem")
        choose(page, a=b"1", b=b"2", c=b"3")
        submit(page)
        expect(problem).to_contain_text("there are more than 2 files")
        choose(page, notes=b"hello")
        submit(page)
        expect(problem).to_contain_text("Nothing was stored: notes: ")
    choose(page, dmesg=xid_log())
    submit(page)
    expect(problem).to_contain_text("the connection to the server broke")
    page.errors[:] = [each for each in page.errors if "Failed to load resource" not in each]
    with Server(tmp_path, port=int(server.url.rpartition(":")[2])):
        submit(page)
        expect(page.locator("h1")).to_have_text("night run")


@synthetic
def test_with_no_javascript_files_are_attached_from_an_incident_and_found_again(site, browse):
    stalled_node(site)
    upload(site, {"earlier": xid_log(48)})
    page = browse(site, java_script_enabled=False)
    page.goto("/incidents/1")
    page.get_by_role("link", name="Attach files").click()
    choose(page, dmesg=xid_log(79))
    submit(page)
    card(page, "Attached to").get_by_role("link", name="Incident 1").click()
    expect(card(page, "Timeline")).to_contain_text("attached upload 2 (dmesg)")
    page.goto("/jobs/1")
    page.get_by_role("link", name="Attach files").click()
    page.get_by_label("Find by name, job or Xid").fill("Xid 48")
    page.get_by_role("button", name="Find").click()
    card(page, "Or attach an earlier upload").get_by_role("button", name="Attach").click()
    assert found(site, job_id=1) == [2, 1]
    page.get_by_role("button", name="Detach from Job 4410").click()
    page.get_by_role("button", name="Detach it").click()
    assert found(site, job_id=1) == [2]
    page.get_by_label("Attach to an incident").select_option("1")
    page.get_by_role("button", name="Attach", exact=True).click()
    assert found(site, incident_id=1) == [2, 1]


@synthetic
def test_a_job_that_ends_while_its_page_is_open_shows_how_with_its_last_charts(site, browse):
    node = stalled_node(site)
    probe(node, [RECEIVING] * 2)
    page = browse(site)
    page.goto("/jobs/1")
    node.report(xid(79, "critical", 1))
    node.processes = [None, None]
    run(site, [node], 10)
    expect(page.get_by_role("region", name="How it ended")).to_contain_text("Xid 79")
    site.now += 40_000
    page.reload()
    expect(card(page, "Last charts")).to_contain_text("rank 1: GPU 1 of gpu-07")
    expect(card(page, "Last charts").locator("canvas")).to_be_visible()
    expect(card(page, "Last stacks")).to_contain_text("run.py:40")
    assert_usable(page)
    page.get_by_role("link", name="Show the charts of pid 100").click()
    expect(card(page, "Last charts")).to_contain_text("rank 0: GPU 0 of gpu-07")


@synthetic
@pytest.mark.parametrize("text", [HOSTILE, UNBROKEN], ids=["script-and-template", "unbroken"])
def test_all_that_an_upload_says_stays_text_and_fits(site, browse, text):
    node = stalled_node(site, job_name=text, user=text)
    node.processes = [None, None]
    run(site, [node], 10)
    upload(site, {text[:300].replace('"', ""): xid_log()}, name=text[:200], incident_id=1)
    place = SourceLine(function=text, file=text, line=7)
    claim = Claim(role="first", text=text, file=text, line=7, quote=text)
    diagnosis = Diagnosis(
        verdict="faulted",
        summary=text,
        cause=cause_of("exception", "fix-job", CauseSuspect(rank=0, node=text), place=place),
        claims=tuple(replace(claim, role=role) for role in ("first", "echo", "evidence", "lead")),
        collect=(text,),
        unread=(UnreadFile(file=text, reason=text),),
        jobs=(text,),
    )
    with site.context.database.write() as db:
        db.execute(update(captures).values(summary=text, diagnosis=msgspec.json.encode(diagnosis)))
    page = browse(site)
    for path in ("/upload?job_id=1", "/captures", "/jobs/1", "/incidents/1", "/search?q=79", "/captures/1"):
        page.goto(path)
        assert page.locator("body script, .planted").count() == 0, path
        assert text[:8] in page.locator("#live").text_content(), path
        for viewport in (PHONE, DESK):
            page.set_viewport_size(viewport)
            assert_fits(page)
    titles = (
        "First failure",
        "What followed",
        "Evidence",
        "Leads",
        "What to collect next time",
        "Files that were not read",
    )
    for title in titles:
        expect(card(page, title)).to_contain_text(text[:8])
    assert_usable(page)

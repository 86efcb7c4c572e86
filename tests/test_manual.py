"""The manual's links lead somewhere, its options exist, and the person on call finds every cause."""

import re

import pytest

from tests.needs import ROOT
from wavewatch.cli.main import COMMANDS, build_parser
from wavewatch.diagnosis.detection import all_detectors
from wavewatch.diagnosis.labels import incident_cause
from wavewatch.model.causes import DOMAINS, SourceLine, cause_of

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
OF_OTHER_PROGRAMS = {"--wait", "--device", "--set", "--set-file", "--reset-then-reuse-values"}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_and_anchor_resolves():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    assert links
    assert [(page.name, link) for page, link in links if not resolves(page, link)] == []


def test_every_option_that_is_named_exists(capsys):
    parser = build_parser()
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            parser.parse_args([command, "--help"])
    known = set(re.findall(r"--[\w-]+", capsys.readouterr().out)) | OF_OTHER_PROGRAMS
    text = "\n".join(page.read_text() for page in PAGES)
    commands = re.findall(rf"`--[^`]+|wavewatch (?:{'|'.join(COMMANDS)}) [^`\n]+", text)
    named = set(re.findall(r"--[\w-]+", " ".join(commands)))
    assert "--capture" in named
    assert named - known == set()


def test_on_call_has_every_cause_and_check():
    named = set(re.findall(r"`([\w-]+)`", (ROOT / "docs/on-call.md").read_text()))
    assert {*DOMAINS, *all_detectors()} - named == set()


def test_on_call_has_the_words_of_every_alerts_title():
    kinds = DOMAINS.keys() - {"time-limit", "preempted", "cancelled"}  # no incident has these
    verdicts = "suspected idle waiting polling pool-full past-limit mount-unresponsive actions-stopped"
    titles = {
        incident_cause(cause_of(kind, action, place=SourceLine(function=function)), subject, verdict)
        for kind in kinds
        for action, function in (("none", None), ("reboot-node", "gemm"))
        for subject in ("job", "gpu", "fleet")
        for verdict in verdicts.split()
    }
    text = (ROOT / "docs/on-call.md").read_text().lower()
    words = {re.split("[;:]", each.lower())[0] for each in titles} - {"cause unknown"}
    assert {each for each in words if each not in text} == set()

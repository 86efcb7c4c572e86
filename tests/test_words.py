"""Words that the product has given up stay out of its text and its names."""

import re

from tests.needs import ROOT

GIVEN_UP = re.compile(
    r"has ended so before|the way here|This is meant to wait|standstill|\bborne\b|too dear"
    r"|has stood still for \{|It does not page|The incident pages"
    r"|\bclass (?:Heard|Latest|Board|Book|Facts|Handling|Situation|Sighted)\b"
    r"|\bclass (?:Chore|Relay|_Room|Courier|CaptureDesk|Station)\b"
    r"|\b(?:silence_judge|wind_up|wind_down|thawing|is_ailing|atlas)\b"
)


def test_they_are_gone():
    folders = ("agents", "app", "templates", "wavewatch/cli", "wavewatch/diagnosis")
    files = [
        each
        for name in folders
        for each in (ROOT / name).rglob("*")
        if each.suffix in (".py", ".html", ".txt")
    ]
    assert [(each.name, found) for each in files if (found := GIVEN_UP.findall(each.read_text()))] == []


def test_no_style_changes_the_case_of_a_kernels_name():
    styles = " ".join(each.read_text() for each in (ROOT / "static").glob("*.css"))
    assert not re.search(r"text-transform|small-caps|first-letter", styles)

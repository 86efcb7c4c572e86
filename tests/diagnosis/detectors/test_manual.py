"""The manual's table of checks is made from the detectors. WAVEWATCH_TEST_REWRITE=1 writes it again."""

import os

from tests.needs import ROOT
from wavewatch.diagnosis.detection import all_detectors

PAGE = ROOT / "docs/checks.md"
HEADING = "| Check | Reads | Threshold | Action | Tested on |\n|---|---|---|---|---|\n"


def test_the_table_lists_every_check():
    rows = "".join(f"| `{name}` | {' | '.join(each.about)} |\n" for name, each in all_detectors().items())
    above = PAGE.read_text().partition(HEADING)[0]
    if os.environ.get("WAVEWATCH_TEST_REWRITE"):
        PAGE.write_text(above + HEADING + rows)
    assert PAGE.read_text() == above + HEADING + rows

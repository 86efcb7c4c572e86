"""The bytes of a steady pulse's request, beside those of the first release."""

import os
import statistics
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from benchmarks.fleet_scale import crowd
from benchmarks.fleet_scale.load import INTERVAL_S, Reel
from benchmarks.fleet_scale.table import Table
from wavewatch.formats.packed_pulse import MEDIA_TYPE, pack

_FIRST_RELEASE = "37fb725"
_TOKEN = "x" * 46
_THEIRS = """
from benchmarks.fleet_scale.load import Reel
reel = Reel()
print(sum(len(reel.body(n, 1e9 + 10 * n)) for n in range(360)) / 360)
"""


def measure(folder: Path, reel: Reel, _options: Namespace, table: Table) -> None:
    """That release's pulses are of the same nodes, and have no health, ports or mounts."""
    root = Path(__file__).resolve().parents[2]
    archive = subprocess.check_output(["git", "archive", _FIRST_RELEASE], cwd=root)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    its_own = os.environ | {"PYTHONPATH": str(folder)}
    theirs = float(subprocess.check_output([sys.executable, "-c", _THEIRS], cwd=folder, env=its_own))
    ours = statistics.mean(len(pack(reel.body(n, 1e9 + INTERVAL_S * n))) for n in range(360))
    ours += len(crowd.head("pulse", _TOKEN, MEDIA_TYPE))
    theirs += len(crowd.head("pulse", _TOKEN, "application/json"))
    table.ratio("A steady pulse, with its headers", "either", ours, theirs, "B", 0.2, "the first release")

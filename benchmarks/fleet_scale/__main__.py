"""Runs the real server beside Prometheus and VictoriaMetrics, and prints each target with what was measured.

    python -m benchmarks.fleet_scale

It takes about 70 minutes, two cores and 20 GB of temporary files. It exits with 1 if a target is missed.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

from benchmarks.fleet_scale import cost, expiry, history, large, storm, wire
from benchmarks.fleet_scale.installation import DATABASES
from benchmarks.fleet_scale.load import Reel
from benchmarks.fleet_scale.table import Table

_PARTS = {
    each.__name__.rpartition(".")[2]: each.measure for each in (wire, cost, history, expiry, storm, large)
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    parser.add_argument("--small", type=int, default=8000, help="GPUs for CPU and memory")
    parser.add_argument("--large", type=int, default=100_000, help="GPUs for the long run")
    parser.add_argument("--ranks", type=int, default=16_384, help="of the job that hangs")
    parser.add_argument("--window", type=int, default=120, help="seconds over which CPU is measured")
    parser.add_argument("--minutes", type=float, default=10, help="of the long run")
    parser.add_argument(
        "--workers",
        choices=("both", "with", "without"),
        default="both",
        help="of the long runs on PostgreSQL",
    )
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    reel, table = Reel(), Table()
    print("| Measure | Database | Figures | Target | Outcome |\n|---|---|---|---|---|", flush=True)
    for part in options.parts:
        with tempfile.TemporaryDirectory(prefix="wavewatch-scale-") as folder:
            Path(folder).chmod(0o711)  # PostgreSQL may run as another user
            _PARTS[part](Path(folder), reel, options, table)
    return 1 if table.missed else 0


if __name__ == "__main__":
    sys.exit(main())

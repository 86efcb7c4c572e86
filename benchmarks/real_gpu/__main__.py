"""python3 -m benchmarks.real_gpu [PART[:CASE,...]...]: prints a line of JSON for each result.

Needs an idle GPU of the Hopper kind or newer, nvcc, cuda-gdb, PyTorch, psutil and nvitop-exporter.
All parts take about 45 minutes. The exit status is 1 if a target is missed.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.real_gpu import causes, hangs, health, healthy, pace
from benchmarks.real_gpu.workloads import Workloads

PARTS = {
    "causes": causes.causes,
    "pauses": causes.pauses,
    "cluster": hangs.cluster,
    "nccl": hangs.nccl,
    "healthy": healthy.healthy,
    "health": health.health,
    "pace": pace.pace,
    "footprint": healthy.footprint,
    "default-consent": hangs.default_consent,
    "overhead": healthy.overhead,
}


def main(names: list[str]) -> int:
    if not {name.partition(":")[0] for name in names} <= PARTS.keys():
        sys.exit(f"{__doc__}\nThe parts are: {', '.join(PARTS)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        workloads = Workloads(Path(folder))
        for name in names or PARTS:
            part, _, cases = name.partition(":")
            workloads.only = cases.split(",") if cases else []
            for title, figures in PARTS[part](workloads):
                print(json.dumps({"result": title} | figures), flush=True)
                missed |= not figures["met"]
    return int(missed)


raise SystemExit(main(sys.argv[1:]))

"""python3 -m benchmarks.real_gpu [PART...]: prints a line of JSON for each result.

Needs an idle GPU of the Hopper kind or newer, nvcc, cuda-gdb, PyTorch, psutil and nvitop-exporter.
All parts take about 17 minutes. The exit status is 1 if a target is missed.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.real_gpu import hangs, healthy
from benchmarks.real_gpu.workloads import Workloads

PARTS = {
    "cluster": hangs.cluster,
    "nccl": hangs.nccl,
    "healthy": healthy.healthy,
    "default-consent": hangs.default_consent,
    "overhead": healthy.overhead,
}


def main(names: list[str]) -> int:
    if not set(names) <= PARTS.keys():
        sys.exit(f"{__doc__}\nThe parts are: {', '.join(PARTS)}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        workloads = Workloads(Path(folder))
        for name in names or PARTS:
            for title, figures in PARTS[name](workloads):
                print(json.dumps({"result": title} | figures), flush=True)
                missed |= not figures["met"]
    return int(missed)


raise SystemExit(main(sys.argv[1:]))

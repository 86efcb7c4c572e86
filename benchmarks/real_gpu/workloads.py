"""Builds and starts our workloads. Each ends by itself after the seconds that it is given."""

import subprocess
import sys
from pathlib import Path

from benchmarks.real_gpu.product import Job
from wavewatch.loading.cuda_tools import find_cuda_tool

SOURCES = Path(__file__).resolve().parent.parent / "workloads"
_TORCH_MODES = ("train", "triton", "rank0", "rank1")


class Workloads:
    def __init__(self, folder: Path) -> None:
        self.folder, self._program = folder, str(folder / "workloads")
        self.only: list[str] = []  # of the present part's cases; empty for all
        nvcc = find_cuda_tool("nvcc")
        if nvcc is None:
            raise SystemExit("the workloads need nvcc")
        source = str(SOURCES / "workloads.cu")
        subprocess.run([nvcc, "-O2", "-lineinfo", "-arch=native", source, "-o", self._program], check=True)

    def start(self, mode: str, seconds: float, **variables: str) -> Job:
        torch = [sys.executable, str(SOURCES / "torch_workloads.py")]
        return Job([*(torch if mode in _TORCH_MODES else [self._program]), mode, str(seconds)], **variables)

"""Finds cuda-gdb, and says whether it can be used."""

import shutil

from wavewatch.agents.capture.capability import capability_of
from wavewatch.loading.cuda_tools import find_cuda_tool
from wavewatch.model.topology import Capability


def find_debugger(configured: str | None) -> str | None:
    return shutil.which(configured) if configured else find_cuda_tool("cuda-gdb")


def missing(configured: str | None) -> str:
    return "cuda-gdb is not installed" + (f" at {configured}" if configured else "")


def capture_capability(configured: str | None) -> Capability:
    package = "the cuda-gdb package of the CUDA toolkit or of conda-forge"
    return capability_of(find_debugger(configured), missing(configured), package)

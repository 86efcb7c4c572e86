"""Finds cuda-gdb, and says whether it can be used."""

import os
import shutil

from wavewatch.loading.cuda_tools import find_cuda_tool
from wavewatch.model.topology import Capability

MISSING = "cuda-gdb is not installed"


def find_debugger(configured: str | None) -> str | None:
    return shutil.which(configured) if configured else find_cuda_tool("cuda-gdb")


def capture_capability(configured: str | None) -> Capability:
    debugger = find_debugger(configured)
    if debugger is None:
        remedy = (
            "Install the cuda-gdb package of the CUDA toolkit or of conda-forge, or pass --debugger PATH."
        )
        return Capability(name="capture", available=False, detail=MISSING, remedy=remedy)
    if os.geteuid() != 0:
        detail = f"with {debugger}, for this user's processes only"
        return Capability(name="capture", available=True, detail=detail, remedy="Run the agent as root.")
    return Capability(name="capture", available=True, detail=f"with {debugger}")

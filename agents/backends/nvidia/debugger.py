"""Finds cuda-gdb, and says whether it can be used."""

import os
import shutil

from wavewatch.agents.capture.yama import yama_obstacle
from wavewatch.loading.cuda_tools import find_cuda_tool
from wavewatch.model.topology import Capability


def find_debugger(configured: str | None) -> str | None:
    return shutil.which(configured) if configured else find_cuda_tool("cuda-gdb")


def missing(configured: str | None) -> str:
    return "cuda-gdb is not installed" + (f" at {configured}" if configured else "")


def capture_capability(configured: str | None) -> Capability:
    debugger = find_debugger(configured)
    if debugger is None:
        remedy = (
            "Install the cuda-gdb package of the CUDA toolkit or of conda-forge, or pass --debugger PATH."
        )
        return Capability(name="capture", available=False, detail=missing(configured), remedy=remedy)
    if obstacle := yama_obstacle():
        detail = f"with {debugger}, but {obstacle.reason}"
        return Capability(name="capture", available=not obstacle.total, detail=detail, remedy=obstacle.remedy)
    if os.geteuid() != 0:
        detail = f"with {debugger}, for this user's processes only"
        return Capability(name="capture", available=True, detail=detail, remedy="Run the agent as root.")
    return Capability(name="capture", available=True, detail=f"with {debugger}")

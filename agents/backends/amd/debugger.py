"""Finds rocgdb, and says whether it can be used."""

import os
import shutil

from wavewatch.agents.backends.amd.rocm import rocm_folders
from wavewatch.agents.capture.yama import yama_obstacle
from wavewatch.model.topology import Capability


def find_debugger(configured: str | None) -> str | None:
    candidates = (
        [configured] if configured else ["rocgdb", *(f"{each}/bin/rocgdb" for each in rocm_folders())]
    )
    return next(filter(None, map(shutil.which, candidates)), None)


def missing(configured: str | None) -> str:
    return "rocgdb is not installed" + (f" at {configured}" if configured else "")


def capture_capability(configured: str | None) -> Capability:
    debugger = find_debugger(configured)
    if debugger is None:
        remedy = (
            "Install the rocm-gdb package of the ROCm version that the jobs use, or pass --debugger PATH."
        )
        return Capability(name="capture", available=False, detail=missing(configured), remedy=remedy)
    if obstacle := yama_obstacle():
        detail = f"with {debugger}, but {obstacle.reason}"
        return Capability(name="capture", available=not obstacle.total, detail=detail, remedy=obstacle.remedy)
    if os.geteuid() != 0:
        detail = f"with {debugger}, for this user's processes only"
        return Capability(name="capture", available=True, detail=detail, remedy="Run the agent as root.")
    return Capability(name="capture", available=True, detail=f"with {debugger}")

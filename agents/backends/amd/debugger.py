"""Finds rocgdb, and says whether it can be used."""

import shutil

from wavewatch.agents.backends.amd.rocm import rocm_folders
from wavewatch.agents.capture.capability import capability_of
from wavewatch.model.topology import Capability


def find_debugger(configured: str | None) -> str | None:
    candidates = (
        [configured] if configured else ["rocgdb", *(f"{each}/bin/rocgdb" for each in rocm_folders())]
    )
    return next(filter(None, map(shutil.which, candidates)), None)


def missing(configured: str | None) -> str:
    return "rocgdb is not installed" + (f" at {configured}" if configured else "")


def capture_capability(configured: str | None) -> Capability:
    package = "the rocm-gdb package of the ROCm version that the jobs use"
    return capability_of(find_debugger(configured), missing(configured), package)

"""Finds cuda-gdb, and says whether it can be used. One that is too old would attach, and then fail."""

import functools
import shutil
import subprocess
from pathlib import Path

from wavewatch.agents.capture.capability import capability_of
from wavewatch.loading.cuda_tools import find_cuda_tools
from wavewatch.model.topology import Capability

_OLDEST_CUDA = 12030  # as NVML counts: the first whose driver writes a core dump for a debugger


def find_debugger(configured: str | None) -> str | None:
    """The first that is new enough, or else the first."""
    found = list(filter(None, [shutil.which(configured)])) if configured else find_cuda_tools("cuda-gdb")
    return next((each for each in found if not too_old(each)), next(iter(found), None))


def missing(configured: str | None) -> str:
    return "cuda-gdb is not installed" + (f" at {configured}" if configured else "")


def too_old(debugger: str) -> str | None:
    """12.9 works and 12.4 does not. The versions between are untried."""
    if _lacks_light_dumps(debugger, Path(debugger).stat().st_mtime):
        return f"{debugger} is too old to write a lightweight core dump"
    return None


def driver_too_old(cuda_version: int | None) -> str | None:
    if cuda_version and cuda_version < _OLDEST_CUDA:
        return "the driver is older than CUDA 12.3 (545), and writes no core dump for a debugger"
    return None


@functools.cache
def _lacks_light_dumps(debugger: str, _modified_at: float) -> bool:
    """Only a help text that lacks the option counts: a debugger that fails here says why at a capture."""
    command = [debugger, "-nx", "-q", "-batch", "-ex", "help generate-core-file"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"core file" in done.stdout and b"--cuda-lightweight" not in done.stdout


def capture_capability(configured: str | None, cuda_version: int | None = None) -> Capability:
    debugger, package = (
        find_debugger(configured),
        "cuda-gdb 12.9 or newer, from the CUDA toolkit or conda-forge",
    )
    if reason := driver_too_old(cuda_version):
        return Capability(name="capture", available=False, detail=reason, remedy="Upgrade the driver.")
    if reason := debugger and too_old(debugger):
        return capability_of(None, reason, package)
    return capability_of(debugger, missing(configured), package)

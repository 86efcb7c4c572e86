"""Takes looks at a process with cuda-gdb. Runs in the capture's child."""

import subprocess
import time
from dataclasses import replace
from pathlib import Path

from wavewatch.agents.backends.contract import CaptureFailed, CapturePlan
from wavewatch.agents.backends.nvidia.debugger import MISSING, find_debugger
from wavewatch.agents.capture.workspace import Workspace, workspace
from wavewatch.formats.errors import FormatError
from wavewatch.loading.contract import Sighting
from wavewatch.loading.opening import open_mapped
from wavewatch.loading.pairing import compared
from wavewatch.loading.readers import cuda_dump
from wavewatch.model.findings import Findings, Series
from wavewatch.model.processes import Process

# No script or library of the job's is loaded. Reading its libraries would also take ten times as long.
_SETTINGS = ("set auto-load off", "set auto-solib-add off", "set libthread-db-search-path /nonexistent")


def take_looks(process: Process, plan: CapturePlan) -> Findings:
    debugger = find_debugger(plan.debugger)
    if debugger is None:
        raise CaptureFailed(MISSING)
    deadline = time.monotonic() + plan.deadline_s
    dumps = []
    with workspace(process, debugger) as space:
        for number in range(plan.looks):
            time.sleep(plan.gap_s if number else 0)
            dumps.append((time.time(), _dump(space, debugger, f"look{number}", deadline, plan)))
    return Findings(series=(Series(looks=compared([_read(path, at) for at, path in dumps])),))


def _dump(space: Workspace, debugger: str, name: str, deadline: float, plan: CapturePlan) -> Path:
    command = [debugger, "-nx", "-q", "-batch", *(word for each in _SETTINGS for word in ("-iex", each))]
    write = f"generate-core-file --no-cpu --cuda-lightweight --cuda-core-file {space.folder / name}"
    command += ["-p", str(space.pid), "-ex", write, "-ex", "detach"]
    late = CaptureFailed(f"cuda-gdb passed the deadline of {plan.deadline_s:g} s, and was stopped")
    if time.monotonic() >= deadline:
        raise late
    running = space.start(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        output, _ = running.communicate(timeout=deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        raise late from None
    finally:
        space.stop(running)
    path = space.take(name)
    if path is None:
        raise CaptureFailed(explain(output.decode(errors="replace")))
    return path


def explain(output: str) -> str:
    """Why cuda-gdb wrote no dump, from its output."""
    if "ptrace: Operation not permitted" in output or "Could not attach to process" in output:
        return "no permission to attach: run the agent as root, with CAP_SYS_PTRACE"
    if "ptrace: No such process" in output:
        return "the process is gone"
    noise = ("[", "0x", "warning:", "Using host", "The program is not being run")
    lines = [line.strip() for line in output.splitlines() if line.strip() and not line.startswith(noise)]
    return f"cuda-gdb wrote no dump: {' '.join(lines[-4:])[:600] or 'it gave no reason'}"


def _read(path: Path, taken_at: float) -> Sighting:
    try:
        data = open_mapped(path)
        if not cuda_dump.READER.recognises(data):
            raise FormatError("it is no CUDA core dump")
        (sighting,) = cuda_dump.read(data).sightings
    except FormatError as error:
        raise CaptureFailed(f"the dump that cuda-gdb wrote cannot be read: {error}") from error
    return replace(sighting, look=replace(sighting.look, taken_at=taken_at))

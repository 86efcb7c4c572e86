"""Captures another user's hung job inside a container that has no cuda-gdb.

    sudo .venv/bin/python -m benchmarks.container_capture

Needs root, nvcc, cuda-gdb and a GPU with clusters (Hopper or newer). Exits with 0 if every check holds.
"""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks import container
from wavewatch.loading.cuda_tools import find_cuda_tool

DEBUGGER_LIBRARY = "libcudadebugger.so.1"
_DRIVER = ("libcuda.so.1", DEBUGGER_LIBRARY, "libnvidia-ptxjitcompiler.so.1", "libnvidia-nvvm.so.4")
_LIFETIME_S = 60  # after which the job ends by itself


@dataclass
class Job:
    container: "subprocess.Popen[bytes]"
    pid: int

    def files(self) -> tuple[list[str], str]:
        """Its writable folders' contents, and its mounts."""
        root = Path(f"/proc/{self.pid}/root")
        written = sorted(str(each) for top in ("tmp", "dev/shm") for each in (root / top).rglob("*"))
        return written, Path(f"/proc/{self.pid}/mountinfo").read_text()

    def finishes_cleanly(self, patience_s: float = 10) -> bool:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)
        try:
            output, _ = self.container.communicate(timeout=patience_s)
        except subprocess.TimeoutExpired:
            return False
        print("  the job said:", " | ".join(output.decode().splitlines()))
        return self.container.returncode == 0 and b"finished ok" in output


def build(folder: Path) -> Path:
    source, program = Path(__file__).parent / "workloads/workloads.cu", folder / "workloads"
    nvcc = find_cuda_tool("nvcc") or sys.exit("nvcc is not installed")
    subprocess.run([nvcc, "-O2", "-lineinfo", "-arch=native", "-o", program, source], check=True)
    program.chmod(0o755)
    return program


def driver_files() -> dict[str, str]:
    """What a container runtime mounts for CUDA."""
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    rows = [line.split() for line in listing.splitlines() if " => " in line and "64" in line]
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), "/usr/local/nvidia/lib64"]
    folders += [str(Path(row[-1]).parent) for row in rows if row[0] == "libcuda.so.1"]
    home = next((Path(each) for each in folders if each and Path(each, "libcuda.so.1").exists()), None)
    if home is None:
        sys.exit("the NVIDIA driver's libcuda.so.1 is not installed")
    files = {}
    for library in (*(home / name for name in _DRIVER), *home.glob("libnvidia-gpucomp.so.*")):
        if library.exists():
            files |= {f"/driver/{library.name}": str(library), **container.libraries(library)}
    return files


@contextmanager
def hung_job(program: Path, files: Mapping[str, str], **variables: str) -> Iterator[Job]:
    environment = {"HOST_FLAG": "1", "LD_LIBRARY_PATH": "/driver", **variables}
    command = container.command(program, ["cluster", str(_LIFETIME_S)], files=files, environment=environment)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as running:
        assert running.stdout
        said = running.stdout.readline() if select.select([running.stdout], [], [], 30)[0] else b""
        try:
            if said != b"running\n":
                sys.exit(f"the job did not start: {said.decode()}")
            yield Job(running, container.job_pid(running.pid))
        finally:
            if running.poll() is None:
                with suppress(LookupError, ProcessLookupError):
                    os.kill(container.job_pid(running.pid), signal.SIGKILL)


def diagnose(job: Job, *options: str) -> "subprocess.CompletedProcess[str]":
    command = [sys.executable, "-m", "wavewatch", "diagnose", "--json", "--pid", str(job.pid), *options]
    began = time.monotonic()
    result = subprocess.run(command, capture_output=True, text=True)
    said = json.loads(result.stdout)["summary"] if result.returncode == 0 else result.stderr.strip()
    print(f"  diagnose took {time.monotonic() - began:.1f} s and said: {said}")
    return result


def names_the_wave(result: "subprocess.CompletedProcess[str]") -> bool:
    if result.returncode:
        return False
    found = json.loads(result.stdout)
    suspects = [(each["workgroup"], each["wave"]) for one in found["dispatches"] for each in one["suspects"]]
    return found["verdict"] == "stuck" and suspects == [([5, 2, 0], 1)]


def checks(program: Path) -> Iterator[tuple[str, bool]]:
    files = driver_files()
    with hung_job(program, files) as job:
        before = job.files()
        yield "stuck, at wave 1 of workgroup (5,2,0)", names_the_wave(diagnose(job))
        if left := set(job.files()[0]) - set(before[0]):
            print("  left behind:", *sorted(left))
        yield "no file or mount is left in the container", job.files() == before
        yield "the job finishes cleanly", job.finishes_cleanly()
    with hung_job(
        program, {name: path for name, path in files.items() if DEBUGGER_LIBRARY not in name}
    ) as job:
        yield (
            f"without {DEBUGGER_LIBRARY} it is refused",
            f"has no {DEBUGGER_LIBRARY}" in diagnose(job).stderr,
        )
        yield "that job finishes cleanly", job.finishes_cleanly()


def main() -> int:
    if os.geteuid() != 0:
        sys.exit("this needs root, to make the container")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for claim, holds in checks(build(Path(folder))):
            print("ok    " if holds else "FAILED", claim, flush=True)
            failures += not holds
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())

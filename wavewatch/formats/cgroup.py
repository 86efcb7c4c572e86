"""What /proc/PID/cgroup says about a process's container, pod and Slurm step."""

import re
from typing import NamedTuple

# Paths are relative to the reader's cgroup namespace, so no pattern is anchored at the root.
_CONTAINER = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")
_POD = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?![0-9a-f])")
_SLURM = re.compile(r"/(?:job_(\d{1,10})|(s[0-9A-HJKMNP-TV-Z]{13}))(?:/step_(\w{1,20}))?(?=/|$)")
_RUNTIMES = {
    "containerd": "containerd",
    "nerdctl": "containerd",
    "crio": "cri-o",
    "docker": "docker",
    "libpod": "podman",
}


class Placement(NamedTuple):
    container: str | None = None
    runtime: str | None = None
    pod_uid: str | None = None
    slurm_job: str | None = None
    slurm_sluid: str | None = None
    slurm_step: str | None = None


def parse_cgroup(text: str) -> Placement:
    """Under cgroup v1 each controller has a line, and any of them may be the one that tells."""
    paths = [line.split(":", 2)[-1] for line in text.splitlines()]
    container, runtime = next(filter(None, map(_container, paths)), (None, None))
    pod = next((found[-1] for found in map(_POD.findall, paths) if found), None)
    steps = [match for path in paths if (match := _SLURM.search(path)) and (match[3] or "slurm" in path)]
    job, sluid, step = max(steps, key=lambda match: bool(match[3])).groups() if steps else (None, None, None)
    return Placement(container, runtime, pod and pod.replace("_", "-"), job, sluid, step)


def _container(path: str) -> tuple[str, str | None] | None:
    # Nested runtimes give several ids, and the innermost is the process's own.
    for match in reversed(list(_CONTAINER.finditer(path))):
        before = path[: match.start()].rstrip("-:/")
        if not before.endswith("conmon"):  # a container's monitor
            return match[0], next((name for mark, name in _RUNTIMES.items() if before.endswith(mark)), None)
    return None

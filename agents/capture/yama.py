"""What the Yama security module forbids on this node."""

from pathlib import Path
from typing import NamedTuple

from wavewatch.agents.linux.files import read_int

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


class Obstacle(NamedTuple):
    reason: str
    remedy: str
    total: bool  # False: a job that holds CAP_SYS_PTRACE can still be captured


def yama_obstacle() -> Obstacle | None:
    scope = read_int(SCOPE)
    if not scope:
        return None
    setting = f"Yama (kernel.yama.ptrace_scope={scope})"
    if scope >= 3:
        return Obstacle(f"{setting} forbids every attach", "Set it to 0, and restart the node.", True)
    remedy = "Run `sysctl kernel.yama.ptrace_scope=0`, or give the job CAP_SYS_PTRACE."
    return Obstacle(f"{setting} keeps out a debugger that has only the job's rights", remedy, False)

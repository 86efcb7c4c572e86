"""Finds out, without touching the job, that an attach is bound to fail."""

import os
import time

from wavewatch.agents.backends.contract import CaptureFailed
from wavewatch.agents.capture.cgroups import is_frozen
from wavewatch.agents.capture.job import Job
from wavewatch.agents.capture.yama import yama_obstacle

_ASLEEP_CHECKS, _ASLEEP_PAUSE_S = 10, 0.1
_NOT_DUMPABLE = "the process is not dumpable (it changed its user, or asked not to be debugged)"


def check_owner(job: Job) -> None:
    if os.geteuid() not in (0, int(job.status()["Uid"].split()[0])):
        raise CaptureFailed("no permission: the process is another user's, and the agent is not root")


def check_state(job: Job) -> None:
    status, threads = job.status(), job.threads()
    if tracer := next((each["TracerPid"] for each in threads.values() if each["TracerPid"] != "0"), None):
        raise CaptureFailed(f"process {tracer} is already debugging it")
    if status["State"][0] in "Tt":
        raise CaptureFailed("the process is stopped")
    if is_frozen(job.proc):
        raise CaptureFailed("the process is frozen: its container or job is paused")
    # A debugger stops every thread, and holds the others for as long as one does not answer.
    asleep = _asleep(threads)
    for _ in range(_ASLEEP_CHECKS):
        if not asleep:
            return
        time.sleep(_ASLEEP_PAUSE_S)
        asleep &= _asleep(job.threads())
    if asleep:
        raise CaptureFailed(
            f"thread {min(asleep)[0]} is blocked in the kernel, where no debugger can stop it"
        )


def why_untraceable(job: Job) -> str:
    """For a job that the kernel has refused to a process with the job's own rights."""
    # The kernel hands the files of a process that is not dumpable to root.
    if (job.proc / "mem").stat().st_uid != int(job.status()["Uid"].split()[1]):
        return f"no permission to attach: {_NOT_DUMPABLE}"
    if obstacle := yama_obstacle():
        return f"no permission to attach: {obstacle.reason}. {obstacle.remedy}"
    return (
        f"no permission to attach: {_NOT_DUMPABLE}, or a security module or the agent's own limits forbid it"
    )


def _asleep(threads: dict[str, dict[str, str]]) -> set[tuple[str, str | None]]:
    """A thread that woke and sleeps again has another count of switches."""
    blocked = {thread: status for thread, status in threads.items() if status["State"][0] == "D"}
    return {(thread, status.get("voluntary_ctxt_switches")) for thread, status in blocked.items()}

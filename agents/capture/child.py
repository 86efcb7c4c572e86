"""Runs a capture in a child process, which the agent's own death does not interrupt.

The child also takes the memory for reading a dump, and gives it back when it ends.
"""

import importlib
import signal
import subprocess
import sys

import msgspec

from wavewatch.agents.backends.contract import CaptureFailed, CapturePlan
from wavewatch.agents.children import kill_session, without_settings
from wavewatch.model.processes import Process

_FAILED = 3
_GRACE_S = 45  # to detach and to read the dumps, after the debugger's own deadline


def capture_in_child(module: str, process: Process, plan: CapturePlan) -> bytes:
    """`module` offers take_looks(process, plan) -> Findings."""
    command = [sys.executable, "-P", "-m", __name__, module]
    pipe = subprocess.PIPE
    child = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=without_settings(), start_new_session=True
    )
    try:
        packed, errors = child.communicate(msgspec.json.encode((process, plan)), plan.deadline_s + _GRACE_S)
    except subprocess.TimeoutExpired:
        kill_session(child, wait_s=5)
        raise CaptureFailed(f"the capture passed its deadline of {plan.deadline_s:g} s") from None
    if child.returncode == 0:
        return packed
    reason = (errors.decode(errors="replace").strip().splitlines() or ["no message"])[-1][:1000]
    if child.returncode == _FAILED:
        raise CaptureFailed(reason)
    raise CaptureFailed(f"the capture's process ended with status {child.returncode}: {reason}")


def main() -> int:
    from wavewatch.agents.capture.sources import with_sources
    from wavewatch.formats.packing import pack

    # A service manager stops the agent's children too. This one ends by itself, after it has detached.
    signal.signal(signal.SIGTERM, lambda *_: None)
    process, plan = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Process, CapturePlan])
    # With the agent dead, nobody else would end a child that hangs.
    signal.setitimer(signal.ITIMER_REAL, plan.deadline_s + 2 * _GRACE_S)
    try:
        findings = importlib.import_module(sys.argv[1]).take_looks(process, plan)
    except CaptureFailed as error:
        print(" ".join(str(error).split()), file=sys.stderr)
        return _FAILED
    sys.stdout.buffer.write(pack(with_sources(findings, process, plan.source_folders)))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())

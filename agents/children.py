"""What the agent's child processes have in common."""

import os
import signal
import subprocess
from contextlib import suppress


def without_settings() -> dict[str, str]:
    """The environment for a child, which has no use for the token."""
    return {name: value for name, value in os.environ.items() if not name.startswith("WAVEWATCH_")}


def kill_session(child: "subprocess.Popen[bytes]", wait_s: float) -> None:
    """The wait is bounded, since a process that hangs in a driver does not end."""
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        child.communicate(timeout=wait_s)

"""Runs a debugger beside a job: with the job's rights, and with a private folder that both can write."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wavewatch.agents.backends.contract import CaptureFailed
from wavewatch.agents.linux.files import read_text
from wavewatch.model.processes import Process

_PATIENCE_S = 5


class Workspace:
    def __init__(self, process: Process, folder: Path, status: dict[str, str]) -> None:
        self._process, self._status = process, status
        self.pid = process.pid  # as the debugger sees it
        self.folder = folder  # as the debugger and the job see it

    def start(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        """`command[0]` is the node's own debugger. `options` are those of Popen."""
        _status(self._process)
        if os.geteuid() == 0:
            options |= {
                "user": int(self._status["Uid"].split()[0]),
                "group": int(self._status["Gid"].split()[0]),
            }
            options["extra_groups"] = [int(group) for group in self._status["Groups"].split()]
        environment = {"PATH": os.defpath, "HOME": str(self.folder), "LC_ALL": "C"}
        try:
            return subprocess.Popen(command, cwd=self.folder, env=environment, **options)
        except OSError as error:
            raise CaptureFailed(f"{command[0]} cannot be started: {error.strerror}") from error

    def stop(self, debugger: "subprocess.Popen[bytes]") -> None:
        """Ends a debugger so that it detaches if it can, and so that the job runs on if it cannot."""
        for sign in (signal.SIGTERM, signal.SIGKILL):
            if debugger.poll() is None:
                debugger.send_signal(sign)
                with suppress(subprocess.TimeoutExpired):
                    debugger.wait(_PATIENCE_S)
        with suppress(CaptureFailed, OSError):
            if _status(self._process)["State"].startswith("T"):
                os.kill(self._process.pid, signal.SIGCONT)

    def take(self, name: str) -> Path | None:
        """A file that the job wrote, by a path that stays valid after its name is removed."""
        try:
            handle = os.open(self.folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return None
        (self.folder / name).unlink()
        return Path(f"/proc/self/fd/{handle}")


@contextmanager
def workspace(process: Process, debugger: str) -> Iterator[Workspace]:
    """Raises CaptureFailed where an attach is bound to fail."""
    status = _status(process)
    uid, gid = int(status["Uid"].split()[0]), int(status["Gid"].split()[0])
    if os.geteuid() not in (0, uid):
        raise CaptureFailed("no permission: the process is another user's, and the agent is not root")
    if status["TracerPid"] != "0":
        raise CaptureFailed(f"process {status['TracerPid']} is already debugging it")
    if status["State"].startswith("T"):
        raise CaptureFailed("the process is stopped")
    for kind in ("pid", "mnt"):
        if Path(f"/proc/{process.pid}/ns/{kind}").readlink() != Path(f"/proc/self/ns/{kind}").readlink():
            raise CaptureFailed(f"the process is in another {kind} namespace")
    folder = Path(tempfile.mkdtemp(prefix="wavewatch-"))
    try:
        if os.geteuid() == 0:
            os.chown(folder, uid, gid)
        yield Workspace(process, folder, status)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _status(process: Process) -> dict[str, str]:
    stat, status = (read_text(Path(f"/proc/{process.pid}/{name}")) for name in ("stat", "status"))
    fields = (stat or "").rpartition(")")[2].split()
    if not fields or not status or int(fields[19]) != process.start_ticks or fields[0] in "ZX":
        raise CaptureFailed("the process is gone")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in status.splitlines())}

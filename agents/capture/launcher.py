"""A helper that starts one debugger inside the job and stands for it: same signals, same exit status.

It stays outside the job's pid namespace, and ends the debugger in good order if the capture dies.
"""

import os
import resource
import select
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypedDict

from wavewatch.agents.capture.entering import Refused, Rights, enter, prctl

PATIENCE_S = 5  # for a debugger to detach, before it is killed
FRAGILE_PATIENCE_S = 30  # for one that cannot be asked to, and must reach its own end
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_WATCHED = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Orders(TypedDict):
    proc: int
    report: int  # closed once the debugger runs; anything written to it says why it does not
    lifeline: int  # readable once the capture is dead
    keeper: int  # held, so that the keeper cleans up only after the debugger's end
    rights: Rights
    inner_pid: int
    fragile: bool
    cgroups: list[str]
    folder: str
    command: list[str]
    environment: dict[str, str]


def main(orders: Orders) -> NoReturn:
    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup)
    for sign in _WATCHED:
        signal.signal(sign, lambda *_: None)
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for group in orders["cgroups"]:
            Path(group, "cgroup.procs").write_bytes(b"0")
        enter(orders["proc"], orders["rights"])
        os.close(orders["proc"])
        os.chdir(orders["folder"])
        prctl(_PR_SET_CHILD_SUBREAPER, 1)
        started, starting = os.pipe()
        debugger = os.fork()
        if debugger == 0:
            _become_debugger(orders)
        os.close(starting)
        os.read(started, 1)
    except (Refused, OSError) as error:
        os.write(orders["report"], (getattr(error, "strerror", None) or str(error)).encode())
        os._exit(127)
    os.close(orders["report"])
    os.close(0)  # so that a writer learns of the debugger's end
    status = _watch(debugger, signals, orders)
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def _become_debugger(orders: Orders) -> NoReturn:
    os.close(orders["lifeline"])
    os.close(orders["keeper"])
    os.set_inheritable(orders["report"], False)
    os.setsid()
    os.umask(0o077)
    if orders["fragile"]:
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP))
    prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    # SIGPIPE stays ignored, as Python set it: a debugger whose reader has died must live to detach.
    os.execve(orders["command"][0], orders["command"], orders["environment"])


def _watch(debugger: int, signals: int, orders: Orders) -> int:
    status = None
    while status is None:
        ready = select.select([signals, orders["lifeline"]], [], [])[0]
        received = set(os.read(signals, 256) if signals in ready else b"")
        if signal.SIGINT in received and not orders["fragile"]:
            _send(debugger, signal.SIGINT)
        if orders["lifeline"] in ready or received & {signal.SIGTERM, signal.SIGHUP}:
            break
        ended, code = os.waitpid(debugger, os.WNOHANG)
        status = code if ended else None
    # The whole group: a wrapper script may end before the debugger that it started.
    if not orders["fragile"]:
        _send(debugger, signal.SIGTERM)
    _send(debugger, signal.SIGCONT)
    kill_at = time.monotonic() + (FRAGILE_PATIENCE_S if orders["fragile"] else PATIENCE_S)
    spare_until = time.monotonic() + 1  # for a debugger that has just detached
    with suppress(ChildProcessError):
        while True:
            ended, code = os.waitpid(-debugger, os.WNOHANG)
            status = code if ended == debugger else status
            if _is_traced(orders["inner_pid"]):
                spare_until = time.monotonic() + 1
            if time.monotonic() > min(kill_at, spare_until):
                _send(debugger, signal.SIGKILL)
            time.sleep(0 if ended else 0.01)
    _send(debugger, signal.SIGKILL)
    assert status is not None
    return os.waitstatus_to_exitcode(status)


def _is_traced(pid: int) -> bool:
    try:
        return b"\nTracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return False


def _send(group: int, sign: int) -> None:
    with suppress(OSError):
        os.killpg(group, sign)

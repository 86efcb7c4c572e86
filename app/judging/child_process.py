"""Runs the long, read-only part of judging or showing a large job outside the pulses' interpreter.

The child never writes: at its low priority it could hold a lock for long.
"""

import gc
import importlib
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from wavewatch.app.core.clock import Clock
from wavewatch.app.core.context import Context

log = logging.getLogger(__name__)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
IDLE_S, _ANSWER_WITHIN_S = 120, 60


class ChildProcess:
    def __init__(self, context: Context) -> None:
        self._context, self._turn = context, threading.RLock()
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self.busy = False

    def start(self) -> None:
        """A head start for `call`, which also reports a failure."""
        if self._context.takes_pulses and self._turn.acquire(blocking=False):
            try:
                with suppress(OSError):
                    self._running()
            finally:
                self._turn.release()

    def call(
        self,
        function: Callable[Concatenate[Context, _Arguments], _Result],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> _Result:
        """One at a time. A worker takes no pulses, so it needs no child."""
        with self._turn:
            self.busy = True
            try:
                if self._context.takes_pulses:
                    try:
                        result: _Result = self._ask((function, arguments, named))
                        return result
                    except (OSError, EOFError) as error:  # late pulses are better than a missed hang
                        log.warning("The child process has failed (%r), so the server does its work.", error)
                return function(self._context, *arguments, **named)
            finally:
                self.busy = False

    def _ask(self, request: object) -> Any:
        process, pipe = self._running()
        deadline = threading.Timer(_ANSWER_WITHIN_S, process.kill)
        deadline.start()
        try:
            pipe.send((self._context.now.state(), self._context.listening_since, request))
            return pipe.recv()
        except BaseException:
            process.kill()
            process.wait()
            raise
        finally:
            deadline.cancel()

    def _running(self) -> "tuple[subprocess.Popen[bytes], Connection]":
        if self._child is None or self._child[0].returncode is not None:
            ours, theirs = Pipe()
            with theirs:
                command = [sys.executable, "-P", "-m", __name__]
                # In a session of its own, Linux would give it a full share of the CPU, however nice it is.
                process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
            threading.Thread(target=process.wait, name="wait for the child", daemon=True).start()
            self._child = process, ours
            ours.send((self._context.settings, IDLE_S))
        return self._child


def main() -> None:
    """It ends when it has been idle, and when the server's end of the pipe closes."""
    # Pulses come first, for the CPU and when the machine's memory runs out.
    os.nice(10)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    gc.disable()  # it would walk all ranks many times over
    with suppress(EOFError, ConnectionError), Connection(os.dup(0)) as pipe:
        settings, idle_s = pipe.recv()
        context = Context(settings, upgrade=False)
        importlib.import_module("wavewatch.app.judging.job_assessment")
        gc.freeze()
        while pipe.poll(idle_s):
            clock, context.listening_since, (function, arguments, named) = pipe.recv()
            context.now = Clock.stopped(clock)
            pipe.send(function(context, *arguments, **named))
            gc.collect()


if __name__ == "__main__":
    main()

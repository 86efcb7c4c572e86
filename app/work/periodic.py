"""A thread that does one thing again and again, whatever fails."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)
_AFTER_FAILURE_S = 1


class PeriodicTask:
    """Runs `step` every `period_s`, and also when `wake` is set. `what` completes "Cannot ..."."""

    def __init__(
        self, what: str, step: Callable[[], None], period_s: float | None, wake: threading.Event | None = None
    ) -> None:
        self._what, self._step, self.period_s = what, step, period_s
        self.wake = wake or threading.Event()
        self.failing = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=what, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        while self._thread.is_alive():
            self.wake.set()
            self._thread.join(0.1)

    def _repeat(self) -> None:
        while not self._stopping.is_set():
            self.wake.clear()
            try:
                self._step()
            except Exception as error:
                if not self.failing:
                    log.error("Cannot %s: %s", self._what, getattr(error, "orig", error))
                self.failing = True
                self._stopping.wait(_AFTER_FAILURE_S)
            else:
                if self.failing:
                    log.info("Can %s again.", self._what)
                self.failing = False
                self.wake.wait(self.period_s)

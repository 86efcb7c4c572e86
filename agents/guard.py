"""Calls that may never return, such as those into a hung driver."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from wavewatch.model.pulse import CollectorHealth

Result = TypeVar("Result")


class Collector(Generic[Result]):
    """Runs a call in a thread. While one call blocks, no other starts, so threads never pile up."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.error: Exception | None = None
        self._thread: threading.Thread | None = None
        self._result: Result | None = None
        self._began = 0.0
        self._duration: float | None = None
        self._fresh = False

    @property
    def blocked(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, call: Callable[[], Result]) -> None:
        self._fresh = not self.blocked
        if self._fresh:
            self._result, self.error, self._began = None, None, time.monotonic()
            self._thread = threading.Thread(target=self._run, args=(call,), name=self.name, daemon=True)
            self._thread.start()

    def _run(self, call: Callable[[], Result]) -> None:
        try:
            self._result = call()
        except Exception as error:
            self.error = error
        self._duration = time.monotonic() - self._began

    def wait(self, deadline: float) -> Result | None:
        """None if the call failed or is late. The answer to an older call is stale, and is not given."""
        if self._thread is None or not self._fresh:
            return None
        self._thread.join(max(deadline - time.monotonic(), 0))
        return None if self.blocked else self._result

    def take_late_result(self) -> Result | None:
        """For calls whose answer does not age. Each answer is given once."""
        if self.blocked:
            return None
        result, self._result = self._result, None
        return result

    def health(self) -> CollectorHealth:
        if self.blocked:
            detail = f"a call has not returned for {time.monotonic() - self._began:.0f} s"
            return CollectorHealth(name=self.name, state="blocked", detail=detail)
        if self.error:
            detail = f"{type(self.error).__name__}: {self.error}"
            return CollectorHealth(name=self.name, state="failed", detail=detail, duration_s=self._duration)
        return CollectorHealth(name=self.name, state="ok", duration_s=self._duration)

"""The wall clock, with a memory of when it was set, so that ages stay right across a step."""

import math
import threading
from collections.abc import Callable

_STEP_S = 5
SKEW_S = 10  # that another server's clock may be ahead
_MOST_STEPS = 16
_State = tuple[float, float, list[tuple[float, float, float]]]


class Clock:
    def __init__(self, wall: Callable[[], float], steady: Callable[[], float]) -> None:
        self._wall, self._steady, self._lock = wall, steady, threading.Lock()
        self._last, self._last_steady = wall(), steady()
        self._stepped_at = -math.inf
        self._earlier: list[tuple[float, float, float]] = []  # from, to, and what to add; newest first
        self.stepped_s = 0.0  # all steps together

    def __call__(self) -> float:
        with self._lock:
            wall, steady = self._wall(), self._steady()
            passed_s = max(steady - self._last_steady, 0)
            expected, self._last, self._last_steady = self._last + passed_s, wall, steady
            if abs(wall - expected) > _STEP_S:
                self._note_step(expected, passed_s)
        return wall

    def state(self) -> _State:
        return self(), self._stepped_at, self._earlier

    @classmethod
    def stopped(cls, state: _State) -> "Clock":
        """Another process's clock, as it was when that gave its `state`."""
        clock = cls(lambda: state[0], lambda: 0)
        _, clock._stepped_at, clock._earlier = state
        return clock

    def saw(self, stored_at: float) -> None:
        """A stored time in the future shows that the clock was set back before this process began."""
        if self.corrected(stored_at) > self() + SKEW_S:
            with self._lock:
                self._note_step(stored_at, 0)

    def corrected(self, at: float) -> float:
        """A time that was read before a step, as the clock would give it now. Never correct one twice."""
        if not self._earlier or self._stepped_at <= at <= self._last + SKEW_S:
            return at
        return at + next((shift for start, end, shift in self._earlier if start <= at <= end), 0)

    def age(self, at: float) -> float:
        now = self()
        return max(now - self.corrected(at), 0)

    def since_step_s(self) -> float:
        return self() - self._stepped_at

    def _note_step(self, before: float, unseen_s: float) -> None:
        """It happened at some time in the last `unseen_s`."""
        spans = [(self._stepped_at, before, 0.0), *self._earlier[:_MOST_STEPS]]
        self._earlier = [(start, end, shift + self._last - before) for start, end, shift in spans]
        self._stepped_at = self._last - unseen_s
        self.stepped_s += self._last - before

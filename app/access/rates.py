"""How fast a caller may ask, and how much may be under way for callers with no token."""

import math
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

from wavewatch.app.core.errors import Overloaded, Problem
from wavewatch.diagnosis.wording import duration

MOST_REQUESTS_A_MINUTE = 6000


class Throttled(Problem, HTTPException):
    """An HTTPException too, since the answer takes its headers."""

    status, code = 429, "too-many-requests"

    def __init__(self, reason: str, wait_s: float) -> None:
        whole_s = math.ceil(wait_s)
        message = f"{reason}: try again in {duration(whole_s)}"
        HTTPException.__init__(self, self.status, message, {"Retry-After": str(whole_s)})

    def __str__(self) -> str:
        return self.detail


class RequestRate:
    """Each process counts for itself, since a write for each read would cost more than the read."""

    def __init__(self) -> None:
        self._lock, self._minute = threading.Lock(), 0.0
        self._requests: Counter[int] = Counter()

    def count(self, token_id: int, now: float) -> None:
        with self._lock:
            if now // 60 != self._minute:
                self._minute, self._requests = now // 60, Counter()
            self._requests[token_id] += 1
            if self._requests[token_id] > MOST_REQUESTS_A_MINUTE:
                raise Throttled(
                    f"a token may make {MOST_REQUESTS_A_MINUTE:,} requests a minute", 60 - now % 60
                )


class Places:
    """Refuses instead of waiting, so that slow sign-ins cannot hold all of the server's threads."""

    def __init__(self, most: int) -> None:
        self._free = threading.Semaphore(most)

    @contextmanager
    def take(self) -> Iterator[None]:
        if not self._free.acquire(blocking=False):
            raise Overloaded("too many sign-ins are under way: try again in a moment")
        try:
            yield
        finally:
            self._free.release()

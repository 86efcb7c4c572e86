"""Lets long work in other threads wait while a batch of pulses is stored.

The pulses' thread releases the interpreter lock for each pulse and each statement. A busy thread then keeps
it for a whole switch interval, which is several times what a pulse takes.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_WORK_S = 0.002  # between waits, so that other work goes on in an overload too
_LONGEST_WAIT_S, _REST_S = 0.05, 0.003
_free, _thread = threading.Event(), threading.local()
_free.set()


@contextmanager
def pulses_first() -> Iterator[None]:
    _free.clear()
    try:
        yield
    finally:
        _free.set()


def give_way(rest_s: float = 0) -> None:
    """Call it about every millisecond, and never within a transaction."""
    if time.monotonic() - getattr(_thread, "waited_at", 0) >= _WORK_S:
        if rest_s:
            time.sleep(rest_s)
        _free.wait(_LONGEST_WAIT_S)
        _thread.waited_at = time.monotonic()


def rest() -> None:
    """For work that nobody waits for: requests go first too."""
    give_way(_REST_S)

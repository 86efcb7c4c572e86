"""Lets long work in other threads wait while a batch of pulses is decoded.

Decoding gives the interpreter lock up for each pulse, and a busy thread then keeps it for a whole switch
interval, which is several times what the pulse takes. The interpreter is the process's, and so is this.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_WAIT_S = 0.2
_free = threading.Event()
_free.set()


@contextmanager
def pulses_first() -> Iterator[None]:
    """Take no lock within it, and never give way."""
    _free.clear()
    try:
        yield
    finally:
        _free.set()


def give_way() -> None:
    """Call it about every millisecond."""
    if not _free.is_set():
        _free.wait(_LONGEST_WAIT_S)

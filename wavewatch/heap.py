"""Keeps glibc from holding memory that a long-lived process no longer uses."""

import contextlib
import ctypes

_M_ARENA_MAX = -8


def keep_one_heap() -> None:
    """glibc gives each thread a heap that keeps its own peak, though Python runs one thread at a time."""
    with contextlib.suppress(AttributeError, OSError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    with contextlib.suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)

"""Keeps the garbage collector's pauses short, since each one stops every thread.

Python collects when more objects were made than freed. Each pulse frees those of the one before, so the young
ones pile up, until some page starts a collection that takes 0.1 s at 100,000 GPUs. A full one takes 0.4 s.
"""

import asyncio
import gc
import itertools

_YOUNG_EVERY_S, _FULL_EVERY = 1, 600
_NEVER = 2**30


async def collect_regularly() -> None:
    before = gc.get_threshold()
    gc.set_threshold(*before[:2], _NEVER)
    try:
        for turn in itertools.count(1):
            await asyncio.sleep(_YOUNG_EVERY_S)
            gc.collect(1 if turn % _FULL_EVERY else 2)
    finally:
        gc.set_threshold(*before)

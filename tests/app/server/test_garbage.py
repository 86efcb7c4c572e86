"""The server turns Python's own full collections off, so it must do them itself."""

import asyncio
import gc
import weakref

from wavewatch.app.server import garbage


class Cycle:
    def __init__(self):
        self.own = self


def test_old_garbage_is_freed_by_a_full_collection_and_the_thresholds_come_back(monkeypatch):
    monkeypatch.setattr(garbage, "_YOUNG_EVERY_S", 0)
    before, cycle = gc.get_threshold(), Cycle()
    gc.collect(1)
    old = weakref.ref(cycle)
    del cycle

    async def turns_until_freed():
        collector = asyncio.create_task(garbage.collect_regularly())
        for turn in range(1000):
            await asyncio.sleep(0)
            if old() is None:
                collector.cancel()
                return turn
        return None

    assert asyncio.run(turns_until_freed()) == 600
    assert gc.get_threshold() == before

"""Runs the work that is due, in the server's own process."""

import functools
import logging
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from wavewatch.app.core.context import Context
from wavewatch.app.core.features import modules_named
from wavewatch.app.work.queue import Lease, Task, claim, ensure, release

log = logging.getLogger(__name__)
_THREADS = {"judge": 2, "deliver": 8}  # any other lane has one
_POLL_S = 0.25
_LONGEST_RETRY_S = 300


@functools.cache
def all_tasks() -> dict[str, Task]:
    return {task.name: task for module in modules_named("tasks") for task in module.TASKS}


def schedule_standing_tasks(context: Context) -> None:
    with context.database.write() as db:
        for task in all_tasks().values():
            if task.standing:
                ensure(db, task.name, [""], context.now())


def perform(context: Context, lease: Lease) -> None:
    try:
        again_at = all_tasks()[lease.task].run(context, lease.key)
    except Exception:
        log.exception("The task %s %s failed, and will run again", lease.task, lease.key)
        pause = min(2 ** min(lease.failures, 10), _LONGEST_RETRY_S)
        release(context, lease, context.now() + pause, failed=True)
    else:
        release(context, lease, again_at)


def run_due(context: Context) -> None:
    """Does all that is due, here and now. Unlike Runner, it lets an error through."""
    schedule_standing_tasks(context)
    while leases := claim(context, all_tasks().values(), 100):
        for lease in leases:
            release(context, lease, all_tasks()[lease.task].run(context, lease.key))


class Runner:
    def __init__(self, context: Context) -> None:
        self._context = context
        lanes = {task.lane for task in all_tasks().values()}
        self._pools = {lane: ThreadPoolExecutor(_THREADS.get(lane, 1), lane) for lane in lanes}
        self._running: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._stopping = False
        self._thread = threading.Thread(target=self._dispatch, name="work", daemon=True)

    def start(self) -> None:
        schedule_standing_tasks(self._context)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._context.work_waits.set()
        if self._thread.is_alive():
            self._thread.join()
        for pool in self._pools.values():
            pool.shutdown()

    def _dispatch(self) -> None:
        while not self._stopping:
            self._context.work_waits.clear()
            try:
                for lane in self._pools:
                    self._fill(lane)
            except Exception as error:
                log.error("Cannot take work from the database: %s", getattr(error, "orig", error))
                self._context.work_waits.wait(2)
            self._context.work_waits.wait(_POLL_S)

    def _fill(self, lane: str) -> None:
        free = _THREADS.get(lane, 1) - self._running[lane]
        tasks = [task for task in all_tasks().values() if task.lane == lane]
        for lease in claim(self._context, tasks, free) if free else ():
            with self._lock:
                self._running[lane] += 1
            self._pools[lane].submit(self._perform, lane, lease)

    def _perform(self, lane: str, lease: Lease) -> None:
        try:
            perform(self._context, lease)
        except Exception as error:  # its lease runs out, and then it runs again
            log.error("Cannot finish the task %s: %s", lease.task, getattr(error, "orig", error))
        finally:
            with self._lock:
                self._running[lane] -= 1
            self._context.work_waits.set()

"""The threads that do work in one process, be it a server or a worker."""

import functools
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from wavewatch.app.core.context import Context
from wavewatch.app.core.features import modules_named
from wavewatch.app.core.precedence import give_way
from wavewatch.app.work import watch
from wavewatch.app.work.fence import LeaseLost, fenced, guard
from wavewatch.app.work.periodic import PeriodicTask
from wavewatch.app.work.queue import Lease, Task, claim, release, renew, waits_s

log = logging.getLogger(__name__)
_THREADS = {"judge": 2, "deliver": 8}  # any other lane has one
_LONGEST_RETRY_S = 300
_RENEWALS_PER_LEASE = 5


@functools.cache
def all_tasks() -> dict[str, Task]:
    return {task.name: task for module in modules_named("tasks") for task in module.TASKS}


class Lanes:
    def __init__(self, context: Context, tasks: dict[str, Task]) -> None:
        self._context, self._tasks = context, tasks
        lanes = {task.lane for task in tasks.values()}
        self._pools = {lane: ThreadPoolExecutor(_THREADS.get(lane, 1), lane) for lane in lanes}
        self._running: dict[Lease, float] = {}  # each with the time of its claim
        self.next_in_s = 0.0  # until more work was due, at the last `fill`
        self._renew_s = min(task.lease_s for task in tasks.values()) / _RENEWALS_PER_LEASE
        self._renewal = PeriodicTask("renew the leases", self._renew, self._renew_s)
        if context.database.shared:
            guard(context.database.engine)

    def start(self) -> None:
        self._renewal.start()

    def stop(self) -> None:
        for pool in self._pools.values():
            pool.shutdown()
        self._renewal.stop()

    def fill(self, overdue_s: Callable[[str], float] = lambda _lane: 0) -> None:
        """Starts what is due, on each lane's free threads. Only one thread may call it."""
        waits = {name: each for name, each in waits_s(self._context).items() if name in self._tasks}
        due = {self._tasks[name].lane for name, wait_s in waits.items() if wait_s <= 0}
        self.next_in_s = min(waits.values(), default=math.inf)
        for lane in due:
            running = [lease.id for lease in self._running.copy() if self._tasks[lease.task].lane == lane]
            tasks = [task for task in self._tasks.values() if task.lane == lane]
            free = _THREADS.get(lane, 1) - len(running)
            for lease in claim(self._context, tasks, free, overdue_s(lane), running) if free else ():
                self._running[lease] = time.monotonic()
                self._pools[lane].submit(self._perform, lease)

    def _renew(self) -> None:
        for lease, claimed_at in self._running.copy().items():
            if time.monotonic() - claimed_at >= self._renew_s:
                renew(self._context, lease, self._tasks[lease.task].lease_s)

    def _perform(self, lease: Lease) -> None:
        try:
            give_way()
            self._run_and_release(lease)
        except Exception as error:  # its lease runs out, and then it runs again
            log.error("Cannot finish the task %s: %s", lease.task, getattr(error, "orig", error))
        finally:
            del self._running[lease]
            self._context.work_waits.set()

    def _run_and_release(self, lease: Lease) -> None:
        context = self._context
        context.listening_since = watch.listening_since(context)
        try:
            with fenced(lease):
                again_at = self._tasks[lease.task].run(context, lease.key)
        except LeaseLost:
            log.warning("The task %s %s has gone to another process.", lease.task, lease.key)
        except Exception:
            log.exception("The task %s %s failed, and will run again", lease.task, lease.key)
            pause = min(2 ** min(lease.failures, 10), _LONGEST_RETRY_S)
            release(context, lease, context.now() + pause, failed=True)
        else:
            release(context, lease, again_at)

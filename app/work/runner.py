"""A server's part in background work: all of it, or with workers, whatever they leave undone."""

from wavewatch.app.core.context import Context
from wavewatch.app.work import watch
from wavewatch.app.work.lanes import Lanes, all_tasks
from wavewatch.app.work.periodic import PeriodicTask
from wavewatch.app.work.queue import claim, ensure, release, schedule, waits_s

_POLL_S = 0.25
_IDLE_POLL_S = 1  # for work that comes with no hint
# Workers that answer can still be too few, or stuck. Only what leads to an alert is taken over soon.
_TAKE_OVER_S = {"judge": 5, "deliver": 5}
_OTHER_TAKE_OVER_S = 120


def schedule_standing_tasks(context: Context) -> None:
    with context.database.write() as db:
        for task in all_tasks().values():
            if task.standing:
                ensure(db, task.name, [""], context.now())


def run_due(context: Context) -> None:
    """Does all that is due, here and now. Unlike Runner, it lets an error through."""
    schedule_standing_tasks(context)
    while leases := claim(context, all_tasks().values(), 100):
        for lease in leases:
            release(context, lease, all_tasks()[lease.task].run(context, lease.key))


class Runner:
    def __init__(self, context: Context) -> None:
        self._context, self._lanes = context, Lanes(context, all_tasks())
        self._polls = PeriodicTask("take work from the database", self._dispatch, _POLL_S, context.work_waits)
        self._threads = [self._polls]
        self._notifier = None
        marks = PeriodicTask("mark this server as up", lambda: watch.mark(context), watch.MARK_EVERY_S)
        self._threads.append(marks)
        if context.settings.broker_url:
            from wavewatch.app.work.notifier import WorkerNotifier  # most servers do without Celery

            self._notifier = WorkerNotifier(context.settings)
            self._threads.append(self._notifier)

    def start(self) -> None:
        self._context.takes_pulses = True
        schedule_standing_tasks(self._context)
        with self._context.database.write() as db:
            for task in all_tasks().values():
                if task.at_start:
                    schedule(db, task.name, "", self._context.now())
        self._lanes.start()
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        for thread in self._threads:
            thread.stop()
        self._lanes.stop()

    def _dispatch(self) -> None:
        if self._notifier is None or not self._notifier.workers_answer():
            self._lanes.fill()
            self._polls.period_s = min(max(self._lanes.next_in_s, _POLL_S), _IDLE_POLL_S)
            return
        self._polls.period_s = _POLL_S
        if not any(wait_s <= 0 and name in all_tasks() for name, wait_s in waits_s(self._context).items()):
            return
        self._notifier.wake.set()
        self._lanes.fill(lambda lane: _TAKE_OVER_S.get(lane, _OTHER_TAKE_OVER_S))

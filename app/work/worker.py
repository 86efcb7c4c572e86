"""A Celery worker. Its one task only says that work waits: the work itself is leased from the database."""

import gc
import logging
import warnings

from celery import signals
from celery.exceptions import SecurityWarning

from wavewatch.app.core.context import Context
from wavewatch.app.work.broker import WAKE, Broker
from wavewatch.app.work.lanes import Lanes, all_tasks
from wavewatch.app.work.periodic import PeriodicTask

log = logging.getLogger(__name__)
HEALTH_FILE = "worker-woken"  # a worker has no port, so it touches this whenever a server reaches it


def work_until_stopped(context: Context) -> int:
    broker, lanes = Broker(context.settings), Lanes(context, all_tasks())
    # A task that ends sets work_waits too, so one message drains all that is due.
    dispatch = PeriodicTask("take work from the database", lanes.fill, None, context.work_waits)
    health = context.settings.data / HEALTH_FILE
    health.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    health.touch(0o600)  # a folder that cannot be written must fail here, and not at each message
    health.unlink(missing_ok=True)

    @broker.celery.task(name=WAKE, shared=False)
    def wake() -> None:
        context.work_waits.set()
        if not dispatch.failing:  # or else the servers do the work
            broker.answer()
            health.touch(0o600)

    signals.setup_logging.connect(lambda **_: None, weak=False)  # or Celery would replace ours
    logging.getLogger("celery").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", SecurityWarning)  # about root, and it names an option that we lack
    worker = broker.celery.Worker(
        pool="solo",
        concurrency=1,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    log.info("Waiting for work on the queue %s.", broker.queue)
    gc.set_threshold(20_000)  # with the default, collections are half the cost of judging a large job
    gc.freeze()
    lanes.start()
    dispatch.start()
    try:
        worker.start()
    finally:
        dispatch.stop()
        lanes.stop()
    return int(worker.exitcode or 0)

"""The series of the server's own health."""

import os
import time
from pathlib import Path

from sqlalchemy import func, select

from wavewatch import __version__
from wavewatch.app.core.context import Context
from wavewatch.app.delivery.management import list_channels
from wavewatch.app.delivery.preview import unrouted
from wavewatch.app.metrics.exposition import Family, labels
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.work.queue import is_free
from wavewatch.app.work.tables import work

_STARTED_AT = time.time()


def families(context: Context) -> list[Family]:
    return [*_process(context), *_work(context), *_channels(context)]


def _process(context: Context) -> list[Family]:
    now = context.now()
    up = sum(not each.is_stale(now) for each in latest_pulses(context).everything().values())
    return [
        Family("wavewatch_build_info", "The server's version.", [(labels({"version": __version__}), 1)]),
        Family("process_start_time_seconds", "When this process started.", [("", _STARTED_AT)]),
        Family("process_cpu_seconds_total", "Processor time used.", [("", time.process_time())], "counter"),
        Family("process_resident_memory_bytes", "Resident memory.", [("", _resident_bytes())]),
        Family("wavewatch_nodes_reporting", "Nodes whose pulses arrive.", [("", up)]),
    ]


def _resident_bytes() -> int | None:
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return None


def _work(context: Context) -> list[Family]:
    now = context.now()
    due = select(func.count(), func.min(work.c.due_at)).where(is_free(now))
    with context.database.read() as db:
        waiting, oldest = db.execute(due).one()
        failing = db.scalar(select(func.count()).where(work.c.failures > 0))
    lag_s = max(now - max(oldest, context.listening_since), 0) if waiting else 0
    return [
        Family("wavewatch_work_due", "Background tasks that are due and have not started.", [("", waiting)]),
        Family("wavewatch_work_lag_seconds", "How long the oldest of them has waited.", [("", lag_s)]),
        Family("wavewatch_work_failing", "Background tasks whose last run failed.", [("", failing)]),
    ]


def _channels(context: Context) -> list[Family]:
    now = context.now()
    named = [(labels({"channel": each.name, "kind": each.kind}), each) for each in list_channels(context)]
    return [
        Family(
            "wavewatch_channel_up",
            "0 if the channel's latest attempt failed.",
            [(name, channel.error is None) for name, channel in named],
        ),
        Family(
            "wavewatch_channel_key_missing",
            "1 if this server lacks the key for the channel's secrets.",
            [(name, channel.secrets == "key-missing") for name, channel in named],
        ),
        Family(
            "wavewatch_incidents_unrouted",
            "Open incidents that have alerted, and that no channel takes.",
            [("", len(unrouted(context)))],
        ),
        Family(
            "wavewatch_channel_waiting_messages",
            "Messages that are not delivered yet.",
            [(name, channel.waiting) for name, channel in named],
        ),
        Family(
            "wavewatch_channel_lag_seconds",
            "How long the oldest of them has waited.",
            [(name, now - (channel.oldest_waiting_at or now)) for name, channel in named],
        ),
    ]

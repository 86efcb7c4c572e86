"""Tells from two looks at one queue whether it advances.

An id with another context, or with a sequence number that went back, is a new queue.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from wavewatch.model.queues import STATE_DUMPED, STATE_UNREAD, Queue, QueueGroup

Progress = Literal[
    "faulted",
    "closing",  # its process is ending it
    "paused",  # by the driver, to manage memory
    "advancing",
    "idle",
    "never-started",  # work is queued, and the hardware does not begin it
    "overdue",  # one job has run in both looks, on a queue whose jobs have a time limit
    "running",  # the same, but the looks are closer together than that limit
    "open-ended",  # the same with no limit: healthy processes keep one job open while they are busy
    "unread",  # only ring indexes are known, and the read index stays behind the write index
    "undecided",
]
QueueKey = tuple[str | None, int]

_JOB_TIME_LIMIT_S = 5  # Xe's default


class QueueProgress(NamedTuple):
    progress: Progress
    clause: str  # follows the queue's name


def key_of(queue: Queue) -> QueueKey:
    return queue.device, queue.id


def with_primaries(
    queues: Iterable[Queue], groups: Iterable[QueueGroup]
) -> Iterator[tuple[Queue, Queue | None]]:
    """Every queue, with its group's primary where that is listed."""
    yield from ((queue, None) for queue in queues)
    for group in groups:
        primary = next((queue for queue in group.queues if queue.id == group.primary), None)
        yield from ((queue, primary) for queue in group.queues)


def judge_progress(
    before: Queue | None, after: Queue, primary: Queue | None, gap_s: float | None
) -> QueueProgress:
    """`gap_s` is the time between the looks, where the source has one."""
    states = set(after.states)
    if "wedged" in states:
        return QueueProgress("faulted", "is on a GPU that the driver has given up as wedged")
    if states & {"reset", "banned", STATE_DUMPED} and "killed" not in states:
        done = " and ".join(state for state in ("reset", "banned") if state in states) or "reported as hung"
        return QueueProgress("faulted", f"was {done} by the driver{_unfinished(after)}")
    if states & {"killed", "destroyed"}:
        return QueueProgress("closing", "is being closed")
    if before is not None and not is_same_queue(before, after):
        before = None
    if _has_work(after) and ("suspended" in states or (primary and "suspended" in primary.states)):
        return QueueProgress("paused", "is paused while the driver manages memory")
    if before is not None and (clause := _advance(before, after)):
        return QueueProgress("advancing", clause)
    if _has_work(after) is False:
        return QueueProgress("idle", "has no work")
    if _has_work(after) is None:
        return QueueProgress("undecided", "does not show whether it has work")
    if before is None or not _has_work(before):
        return QueueProgress(
            "undecided", f"{_work(after)}, and a second snapshot would show whether it advances"
        )
    if _has_only_indexes(after):
        if after.read_index is None or before.read_index is None:
            return QueueProgress("undecided", "has work, and shows no counter of its progress")
        return QueueProgress("unread", f"has work, and its read index stays at {after.read_index}")
    if STATE_UNREAD in (*states, *before.states):
        return QueueProgress("undecided", f"{_work(after)}, and the rest of its state is missing")
    return _running(after, gap_s) if after.started else _waiting(before, after)


def _has_only_indexes(queue: Queue) -> bool:
    return queue.finished_seqno is None and STATE_UNREAD not in queue.states


def _has_work(queue: Queue) -> bool | None:
    if queue.pending is None and _has_only_indexes(queue) and queue.read_index and queue.write_index:
        return queue.read_index != queue.write_index
    return queue.pending


def is_same_queue(before: Queue, after: Queue) -> bool:
    if before.context and after.context and (before.context, before.kind) != (after.context, after.kind):
        return False
    return _jobs_between(before.finished_seqno, after.finished_seqno) < 2**31


def _jobs_between(before: str | None, after: str | None) -> int:
    """Sequence numbers have 32 bits, and wrap."""
    try:
        return (int(after or "") - int(before or "")) % 2**32
    except ValueError:
        return 0


def _advance(before: Queue, after: Queue) -> str | None:
    """A moving write index is no progress: it only shows that more work is queued."""
    if ended := _jobs_between(before.finished_seqno, after.finished_seqno):
        return f"has ended {ended:,} {'job' if ended == 1 else 'jobs'}"
    if _jobs_between(before.started_seqno, after.started_seqno):
        return f"has begun job {after.started_seqno}"
    only_indexes = _has_only_indexes(before) and _has_only_indexes(after)
    if only_indexes and before.read_index and after.read_index and before.read_index != after.read_index:
        return f"has moved its read index from {before.read_index} to {after.read_index}"
    return None


def _running(queue: Queue, gap_s: float | None) -> QueueProgress:
    job = f"is in job {queue.started_seqno} in both snapshots"
    if queue.long_running is None:
        return QueueProgress("undecided", f"{job}, and its time limit is not known")
    if queue.long_running:
        return QueueProgress("open-ended", f"{job}, which is no sign of a hang on a long-running queue")
    if gap_s is not None and gap_s < _JOB_TIME_LIMIT_S:
        return QueueProgress("running", f"{job}, which may be within its time limit")
    return QueueProgress("overdue", f"{job}, though its jobs have a time limit")


def _waiting(before: Queue, after: Queue) -> QueueProgress:
    moved = (before.read_index, before.run_ticks) != (after.read_index, after.run_ticks)
    if moved or before.on_hardware or after.on_hardware:
        return QueueProgress("undecided", "has been on the hardware, and has begun no job yet")
    if "suspended" in before.states:
        return QueueProgress("undecided", "has work, and was paused at the first snapshot")
    tail = f"is at {after.write_index}"
    if before.write_index != after.write_index:
        tail = f"moves from {before.write_index} to {after.write_index}"
    ring = f"its ring's head stays at {after.read_index} while the tail {tail}"
    return QueueProgress("never-started", f"has work that never starts: {ring}")


def _work(queue: Queue) -> str:
    if queue.started is None:
        return "has work"
    return f"is in job {queue.started_seqno}" if queue.started else "has work that has not begun"


def _unfinished(queue: Queue) -> str:
    if queue.started:
        return f" in job {queue.started_seqno}"
    return ", with work that had not begun" if queue.pending and queue.started is False else ""

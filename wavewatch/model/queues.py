"""Hardware queues, and the multi-queue groups of Intel's Xe."""

from wavewatch.model.common import record, require

MAX_POSITION = 63
STATE_UNREAD = "unread"  # the source ends before the queue's flags
STATE_DUMPED = "dumped"  # the driver wrote a coredump because of this queue


@record
class Queue:
    id: int  # KFD's queue id, the debugger's, or the GuC id
    kind: str  # compute, copy, render and so on
    pid: int | None = None
    device: str | None = None  # where the source covers several: a PCI address, a GT or an agent
    position: int | None = None  # in its group
    pending: bool | None = None  # has work that has not ended
    started: bool | None = None  # the oldest such work has begun
    # Counters can be 64-bit, so they are decimal text. Only their change has a meaning.
    read_index: str | None = None
    write_index: str | None = None
    finished_seqno: str | None = None
    started_seqno: str | None = None
    run_ticks: str | None = None
    ring_bytes: int | None = None
    priority: str | None = None
    long_running: bool | None = None
    states: tuple[str, ...] = ()  # the driver's flags in words, or STATE_UNREAD; and STATE_DUMPED
    context: str | None = None  # ids are reused at once: another context is another queue
    on_hardware: bool | None = None  # True where the driver marks it as running now
    kernel_owned: bool | None = None  # the driver's own queue, which belongs to no process
    pid_inferred: bool = False  # the driver names no owner, and only this process fits

    def __post_init__(self) -> None:
        in_range = self.position is None or 0 <= self.position <= MAX_POSITION
        require(in_range, f"queue {self.id} has position {self.position}; 0 to {MAX_POSITION} exist")


@record
class QueueGroup:
    """Queues that share their primary's address space, engines, priority and timeslice.

    Positions can have gaps, and the primary's own queue can be gone while its secondaries remain.
    """

    primary: int
    queues: tuple[Queue, ...]
    device: str | None = None
    address_space: str | None = None
    engine_mask: int | None = None
    priority: str | None = None
    timeslice_us: int | None = None

    def __post_init__(self) -> None:
        name = f"queue group {self.primary}"
        positions = [queue.position for queue in self.queues]
        require(positions, f"{name} is empty")
        require(None not in positions, f"{name} has a queue with no position")
        require(len(set(positions)) == len(positions), f"{name} has two queues at one position")
        for queue in self.queues:
            is_primary = queue.id == self.primary
            require(is_primary == (queue.position == 0), f"in {name}, the primary alone has position 0")

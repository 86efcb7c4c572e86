"""What each job does on one node, in a few numbers. The sweep of all jobs then decodes no pulse."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import copy

import msgspec

from wavewatch.diagnosis.work_rates import work_rate
from wavewatch.model.pulse import Gauges, GpuUse, Pulse


class JobShare(msgspec.Struct, array_like=True, gc=False):
    """It is stored by position. GPUs are counted in fractions where they are shared or partitioned."""

    job: str  # see job_identity
    gpus: float = 0
    working: float = 0
    stalled: float = 0
    idle: float = 0
    # Sums over the GPUs that it has to itself, by the source of their rate.
    by_arithmetic: int = 0
    arithmetic: float = 0
    traffic: float = 0
    by_memory: int = 0
    memory: float = 0
    has_worked: bool = False
    service: bool = False


_SUMS = JobShare.__struct_fields__[1:-2]


def job_shares(
    pulse: Pulse, jobs: Mapping[int, str]
) -> tuple[tuple[JobShare, ...], tuple[tuple[int, ...], ...]]:
    """Each without its rates, and the positions of the readings that it has to itself. `jobs` is by pid."""
    shares = {job: JobShare(job) for job in dict.fromkeys(jobs.values())}
    owned: dict[str, list[int]] = {job: [] for job in shares}
    for process in pulse.processes:
        share = shares[jobs[process.pid]]
        share.has_worked |= process.seen_working
        share.service |= process.profile == "service"
    split = [each.pci_address for each in pulse.gpus if each.partition is not None]
    parts = Counter(split) if split else None
    for position, reading in enumerate(pulse.gpus):
        uses = reading.uses
        if not uses:
            continue
        states = {jobs[uses[0].pid]: _state(uses[0])} if len(uses) == 1 else _states(uses, jobs)
        weight = 1 / len(states) / ((parts and parts[reading.pci_address]) or 1)
        for job, state in states.items():
            share = shares[job]
            share.gpus += weight
            if state == "working":
                share.working += weight
            elif state == "stalled":
                share.stalled += weight
            elif state == "idle":
                share.idle += weight
        if len(states) == 1:
            owned[next(iter(states))].append(position)
    return tuple(shares.values()), tuple(map(tuple, owned.values()))


def with_rates(share: JobShare, gauges: Iterable[Gauges]) -> JobShare:
    """`gauges` are of the GPUs that the job has to itself. This sees every pulse."""
    share = copy(share)
    for source, rate, traffic in filter(None, map(work_rate, gauges)):
        if source == "arithmetic":
            share.by_arithmetic += 1
            share.arithmetic += rate
            share.traffic += traffic
        else:
            share.by_memory += 1
            share.memory += rate
    return share


def added(shares: list[JobShare]) -> JobShare:
    """One job's, over its nodes."""
    if len(shares) == 1:
        return shares[0]
    sums = {name: sum(getattr(each, name) for each in shares) for name in _SUMS}
    worked, service = any(each.has_worked for each in shares), any(each.service for each in shares)
    return JobShare(shares[0].job, **sums, has_worked=worked, service=service)


def _state(use: GpuUse) -> str:
    if use.activity in ("working", "kernels-end"):
        return "working"
    if use.stalled_s or use.activity in ("stalled", "lost"):
        return "stalled"
    return "idle" if use.activity == "idle" else "unknown"


def _states(uses: Iterable[GpuUse], jobs: Mapping[int, str]) -> dict[str, str]:
    order, states = ("stalled", "working", "unknown", "idle"), dict[str, str]()
    for use in uses:
        states[jobs[use.pid]] = min(states.get(jobs[use.pid], "idle"), _state(use), key=order.index)
    return states

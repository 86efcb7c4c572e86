"""Finds the rank that holds a job up. Where the evidence fits several, or has gaps, nobody is named.

A rank is odd if it runs no kernel, still works long after two others began to spin, exited or fell silent
as the job stalled, has a footprint of its own, polls while others wait in a collective, or is odd to NCCL.
A failed capture leaves its rank in the comparison.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from wavewatch.diagnosis import footprints
from wavewatch.diagnosis.communicators import Comparison
from wavewatch.diagnosis.timings import Timings
from wavewatch.model.jobs import Rank

Reason = Literal[
    "lost",
    "faulted",
    "stuck",
    "silent",
    "exited",
    "dead",
    "idle",
    "working",
    "polling",
    "astray",
    "footprint",
]
_CAUSE_WITHIN_S = {"silent": 90, "exited": 300}  # before the stall; a job goes on without its agents
_EXIT_IS_SEEN_WITHIN_S = 45


class OddRanks(NamedTuple):
    odd: dict[int, Reason]  # by index into the ranks
    sure: bool = True  # False: a rank of which too little is known could be the cause as well

    @property
    def suspect(self) -> int | None:
        return next(iter(self.odd)) if self.sure and len(self.odd) == 1 else None


def verdict_of(rank: Rank) -> str | None:
    return rank.capture.verdict if rank.capture else None


def unseen_count(ranks: Sequence[Rank]) -> int:
    numbers = {rank.process.rank for rank in ranks} - {None}
    return max(max(rank.process.world_size or 0 for rank in ranks) - (len(numbers) or len(ranks)), 0)


def find_odd_ranks(ranks: Sequence[Rank], counts: Comparison, timings: Timings) -> OddRanks:
    broken: dict[int, Reason] = {
        index: "lost" if rank.state == "lost" else "faulted"
        for index, rank in enumerate(ranks)
        if rank.state == "lost" or rank.fault or verdict_of(rank) == "faulted"
    }
    if broken:
        return OddRanks(broken)
    some_wait = any(verdict_of(rank) == "waiting" for rank in ranks)
    absent = _absent(ranks, counts, some_wait, timings)
    stuck: dict[int, Reason] = {i: "stuck" for i, rank in enumerate(ranks) if verdict_of(rank) == "stuck"}
    # Ranks that wait in a collective which is on no list look stuck too, but all alike.
    if stuck and (some_wait or not _may_all_be_waiting(ranks, stuck, absent)):
        return OddRanks(stuck)
    return absent


def _may_all_be_waiting(ranks: Sequence[Rank], stuck: dict[int, Reason], absent: OddRanks) -> bool:
    if len(stuck) > 1:
        return len({capture.kernel for index in stuck if (capture := ranks[index].capture)}) == 1
    (index,) = stuck
    unexamined = [rank for rank in ranks if rank.state == "stalled" and not verdict_of(rank)]
    if not unexamined or index in footprints.unshared(ranks):
        return False
    return bool(absent.odd) or any(index in group and len(group) > 1 for group in footprints.groups(ranks))


def _absent(ranks: Sequence[Rank], counts: Comparison, some_wait: bool, timings: Timings) -> OddRanks:
    """The ranks that are not where the others wait."""
    stall_s = max(rank.still_s + rank.age_s for rank in ranks if rank.state == "stalled")
    seen = {index: _reason(rank, stall_s, some_wait, timings) for index, rank in enumerate(ranks)}
    odd: dict[int, Reason] = {index: why for index, why in seen.items() if why and why != "unclear"}
    gaps = "unclear" in seen.values() or unseen_count(ranks) > 0
    if not some_wait and sum(rank.state == "stalled" for rank in ranks) == 1:
        # One that spins and one that works: either can be the other's victim.
        gaps |= "working" in odd.values()
    outlier = footprints.lone_outlier(ranks)
    if outlier is not None and verdict_of(ranks[outlier]) != "waiting":
        odd.setdefault(outlier, "footprint")
    gaps |= any(i not in odd and not verdict_of(ranks[i]) for i in footprints.unshared(ranks))
    for index in counts.dead:
        if ranks[index].capture is None:  # a debugger's pause can look like death
            odd.setdefault(index, "dead")
    for index in counts.astray:
        odd.setdefault(index, "astray")
    behind = {index for index in counts.behind if verdict_of(ranks[index]) != "waiting"}
    if len(odd) == 1 and behind & odd.keys():
        return OddRanks(odd)
    if behind & odd.keys():
        # An idle stage of a pipeline, for which no collective waits, is a victim as well.
        odd = {i: why for i, why in odd.items() if i in behind or why not in ("idle", "working")}
    return OddRanks(odd, sure=not gaps and behind <= odd.keys())


def _reason(
    rank: Rank, stall_s: float, some_wait: bool, timings: Timings
) -> Reason | Literal["unclear"] | None:
    """None for a victim."""
    match rank.state:
        case "stalled":
            return "polling" if some_wait and verdict_of(rank) == "polling" else None
        case "silent" if rank.last_state == "stalled":
            return None  # it stood still with the others before it fell silent
        case "silent" if rank.last_state == "idle" and rank.still_s < stall_s * 2 / 3:
            return "idle"
        case "exited" if rank.still_s < stall_s - _EXIT_IS_SEEN_WITHIN_S:
            return None
        case "silent" if rank.still_s < timings.silent_after_s:
            return "unclear"
        case "silent" | "exited":
            gone_s = max(rank.still_s, rank.age_s)  # `still_s` leaves out what no server has watched
            return rank.state if gone_s <= stall_s + _CAUSE_WITHIN_S[rank.state] else "unclear"
        case "idle" | "working" if rank.age_s > stall_s / 2:
            return "unclear"  # its pulse is late, and may describe the time before
        case "idle":
            return "idle"
        case "working" if verdict_of(rank) == "clear":
            return "idle" if some_wait else "unclear"
        case "working" if verdict_of(rank):
            return "working" if some_wait else "unclear"
        case "working" if stall_s >= 2 * timings.suspect_after_s:
            return "working"  # before that, it may only be the last to arrive
    return "unclear"

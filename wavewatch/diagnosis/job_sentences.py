"""Puts a job's judgement into words."""

import re
from collections.abc import Sequence

from wavewatch.diagnosis.communicators import Comparison
from wavewatch.diagnosis.odd_rank import OddRanks, Reason, unseen_count, verdict_of
from wavewatch.diagnosis.wording import capitalised, count, duration
from wavewatch.model.jobs import JobVerdict, Rank

_PHRASES: dict[JobVerdict, str] = {
    "faulted": "has faulted, and has been stalled for {}",
    "stuck": "has been stuck for {}",
    "waiting": "has been waiting for {}",
    "polling": "has been polling for {}",
    "suspected": "has been stalled for {}",
    "idle": "has held its memory on idle GPUs for {}",
}
_OPERATION = re.compile(r"Kernel_(AllReduce|AllGather|ReduceScatter|Reduce|Broadcast|SendRecv|AllToAll)")
_MOST_LISTED = 5
_FAILURES = {"lost", "faulted", "silent", "exited", "dead"}  # waves would add nothing to these
COUNTERS_ALONE = "no rank has been captured, so this is judged by the GPUs' counters"


def opening(name: str, verdict: JobVerdict, still_s: float) -> str:
    return f"{capitalised(name)} {_PHRASES[verdict].format(duration(still_s))}."


def quotation(rank: Rank, summary: str) -> str:
    starts_with_a_name = not summary.partition(" ")[0][1:].islower() and summary[1:2] != " "
    return f"On {rank.label}, {summary if starts_with_a_name else summary[:1].lower() + summary[1:]}"


def blame(ranks: Sequence[Rank], index: int, why: Reason, counts: Comparison) -> str:
    suspect = ranks[index]
    victims = [rank for rank in ranks if rank.state == "stalled" and rank is not suspect]
    operation = _operation(victims, counts.behind.get(index))
    not_in_it = "is not in it: it " if operation else ""
    doing = {
        "lost": "has lost its GPU",
        "faulted": f"has faulted{f' ({suspect.fault})' if suspect.fault else ''}",
        "stuck": "is stuck",
        "silent": f"has been silent for {duration(suspect.still_s)}",
        "exited": "has exited",
        "dead": "no longer answers NCCL",
        "idle": f"{not_in_it}runs no kernel",
        "working": f"{not_in_it}still works",
        "polling": f"{not_in_it}polls in another kernel",
        "astray": "has launched another collective",
        "footprint": "is in another kernel, to judge by its counters",
    }[why]
    if suspect.capture and suspect.capture.python_place:
        doing += f", and its Python is in {suspect.capture.python_place}"
    if not victims:
        return f"{capitalised(suspect.label)} {doing}."
    return f"{_waiters(len(victims), operation)}; {suspect.label} {doing}."


def nobody(ranks: Sequence[Rank], found: OddRanks, node: str | None) -> str:
    stalled = [rank for rank in ranks if rank.state == "stalled"]
    if len(ranks) == 1:
        return f"The GPU of {stalled[0].label} is busy, and does next to no work."
    waiters = _waiters(len(stalled), _operation(stalled, None))
    if node and set(found.odd.values()) == {"silent"}:
        return f"{waiters}; {len(found.odd):,} more are on {node}, which has stopped reporting."
    if node:
        return f"{waiters}; the {len(found.odd):,} that stand out are all on {node}."
    return f"{waiters}, and no single rank of the {len(ranks):,} stands out."


def evidence(ranks: Sequence[Rank], found: OddRanks, counts: Comparison, node: str | None) -> tuple[str, ...]:
    lines = []
    if found.suspect is None and found.odd and len(ranks) > 1 and node is None:
        listed = [f"{ranks[index].label}: {why}" for index, why in found.odd.items()][:_MOST_LISTED]
        lines.append(f"the evidence singles out no rank; among the odd ones are {'; '.join(listed)}")
    lines += [
        f"{r.label} takes {r.footprint}" for i, r in enumerate(ranks) if found.odd.get(i) == "footprint"
    ]
    lines += [f"{rank.label}: the driver reported {rank.fault}" for rank in ranks if rank.fault][
        :_MOST_LISTED
    ]
    lines += counts.evidence
    if unseen := unseen_count(ranks):
        lines.append(f"{count(unseen, 'more rank')} of the job cannot be seen on any node's GPUs")
    failed = [(rank.label, rank.capture.summary) for rank in ranks if rank.capture and not verdict_of(rank)]
    lines += [f"the capture of {label} failed: {why}" for label, why in failed[:_MOST_LISTED]]
    captured = sum(verdict_of(rank) is not None for rank in ranks)
    if not captured and not _FAILURES & set(found.odd.values()):
        lines.append(COUNTERS_ALONE)
    elif 0 < captured < len(ranks):
        lines.append(f"captures show {captured:,} of {len(ranks):,} ranks; the rest are judged by counters")
    return tuple(lines)


def _waiters(size: int, operation: str | None) -> str:
    ending = "s" * (size == 1)
    doing = f"wait{ending} in {operation}" if operation else f"spin{ending} on the GPU"
    return f"{count(size, 'rank')} {doing}"


def _operation(victims: Sequence[Rank], launched: str | None) -> str | None:
    """NCCL's counts name the operation more surely than a kernel's name does."""
    kernels = {r.capture.kernel or "" for r in victims if r.capture and r.capture.verdict == "waiting"}
    names = {found[1] if (found := _OPERATION.search(kernel)) else kernel for kernel in kernels}
    if len(names) > 1:
        return " or ".join(sorted(names)[:3])
    return launched or next(iter(names), None)

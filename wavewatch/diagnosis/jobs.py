"""Judges a job from its ranks: does it stand still, and which rank holds it up?"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from wavewatch.diagnosis.timings import Timings
from wavewatch.diagnosis.wording import capitalised, count, duration
from wavewatch.model.jobs import JobJudgement, JobVerdict, Rank

_CAPTURED: tuple[JobVerdict, ...] = ("faulted", "stuck", "waiting", "polling")
_LAG_S = 20  # a capture's age is measured now, and a stall's at the last pulse
_PHRASES = {
    "faulted": "has faulted, and has stood still for {}",
    "stuck": "has been stuck for {}",
    "waiting": "has been waiting for {}",
    "polling": "has been polling for {}",
    "suspected": "has stood still for {}",
    "idle": "has held its memory on idle GPUs for {}",
}


def settle(rank: Rank, timings: Timings) -> Rank:
    """Drops a capture from before the present standstill, and lets one that showed work excuse a stall."""
    capture = rank.capture
    if capture is None:
        return rank
    if rank.state == "stalled" and capture.verdict in ("working", "clear") and capture.age_s <= rank.still_s:
        if capture.age_s < timings.quiet_s:
            return replace(rank, state="working", still_s=0, evidence=capture.summary)
        return replace(rank, still_s=capture.age_s - timings.quiet_s, capture=None)
    if rank.state in ("stalled", "idle") and capture.age_s <= rank.still_s + _LAG_S * (rank.still_s > _LAG_S):
        return rank
    return replace(rank, capture=None)


def judge_job(name: str, ranks: Sequence[Rank], timings: Timings) -> JobJudgement | None:
    """None while the job goes on. The ranks have been through `settle`."""
    stalled = [rank for rank in ranks if rank.state == "stalled"]
    still_s = max((rank.still_s for rank in stalled), default=0)
    verdicts = {rank.capture.verdict for rank in stalled if rank.capture}
    if not stalled or (still_s < timings.suspect_after_s and not verdicts & {"stuck", "faulted"}):
        return _judge_idle(name, ranks, timings)
    verdict: JobVerdict = next((each for each in _CAPTURED if each in verdicts), "suspected")
    suspect = _find_suspect(ranks)
    quoted = [rank for rank in stalled if rank.capture and rank.capture.verdict == verdict]
    witness = ranks[suspect] if suspect is not None and ranks[suspect] in quoted else next(iter(quoted), None)
    sentences = [f"{capitalised(name)} {_PHRASES[verdict].format(duration(still_s))}."]
    if suspect is not None and ranks[suspect] is not witness:
        sentences.append(_blame(ranks[suspect], [rank for rank in stalled if rank is not ranks[suspect]]))
    if witness and witness.capture:
        summary = witness.capture.summary
        sentences.append(f"On {witness.label}, {summary[:1].lower()}{summary[1:]}")
    elif suspect is None:
        sentences.append(_nobody(ranks, stalled))
    return JobJudgement(
        verdict=verdict,
        still_s=still_s,
        summary=" ".join(sentences),
        evidence=_evidence(ranks, stalled),
        suspect=suspect,
        capture=witness.capture.id if witness and witness.capture else None,
    )


def _judge_idle(name: str, ranks: Sequence[Rank], timings: Timings) -> JobJudgement | None:
    live = [rank for rank in ranks if rank.state != "exited"]
    if len(live) < 2 or not all(rank.state == "idle" and rank.holds_memory for rank in live):
        return None
    still_s = min(rank.still_s for rank in live)
    was_working = any(rank.process.seen_working for rank in live)
    if still_s < timings.idle_after_s or not was_working or live[0].process.profile == "service":
        return None
    summary = f"{capitalised(name)} {_PHRASES['idle'].format(duration(still_s))}."
    summary += f" All {len(live):,} ranks wait on the host: look at storage, the network and the data loader."
    evidence = ("the job was working, and now no rank runs a kernel",)
    return JobJudgement(verdict="idle", still_s=still_s, summary=summary, evidence=evidence)


def _verdict_of(rank: Rank) -> str | None:
    return rank.capture.verdict if rank.capture else None


def _find_suspect(ranks: Sequence[Rank]) -> int | None:
    """The first kind of evidence that fits any rank decides. If it fits several, nobody is named."""
    some_wait = any(_verdict_of(rank) == "waiting" for rank in ranks)
    tests: tuple[Callable[[Rank], bool], ...] = (
        lambda rank: rank.state == "lost" or _verdict_of(rank) == "faulted",
        lambda rank: _verdict_of(rank) == "stuck",
        lambda rank: rank.state in ("silent", "exited"),
        lambda rank: rank.state != "stalled" or (some_wait and _verdict_of(rank) == "polling"),
    )
    for test in tests:
        if fitting := [index for index, rank in enumerate(ranks) if test(rank)]:
            return fitting[0] if len(fitting) == 1 and ranks[fitting[0]].state != "unknown" else None
    return None


def _blame(suspect: Rank, victims: list[Rank]) -> str:
    kernels = Counter(r.capture.kernel for r in victims if r.capture and r.capture.verdict == "waiting")
    kernel = kernels.most_common(1)[0][0] if kernels else None
    one = len(victims) == 1
    doing = f"wait{'s' * one} in {kernel}" if kernel else f"spin{'s' * one} on the GPU"
    state = {
        "lost": "has lost its GPU",
        "silent": f"has been silent for {duration(suspect.still_s)}",
        "exited": "has exited",
        "idle": "is not in it: it runs no kernel" if kernel else "runs no kernel",
        "working": "is not in it: it still works" if kernel else "still works",
    }.get(suspect.state, "is in another kernel")
    return f"{count(len(victims), 'rank')} {doing}; {suspect.label} {state}."


def _nobody(ranks: Sequence[Rank], stalled: list[Rank]) -> str:
    if len(ranks) == 1:
        return f"The GPU of {stalled[0].label} is busy, and does next to no work."
    return f"{len(stalled):,} of {len(ranks):,} ranks spin on the GPU, and no single rank stands out."


def _evidence(ranks: Sequence[Rank], stalled: list[Rank]) -> tuple[str, ...]:
    lines = [f"{stalled[0].label}: {stalled[0].evidence}"] if stalled[0].evidence else []
    if len(ranks) > 1:
        lines.append(
            ", ".join(f"{n:,} {state}" for state, n in Counter(r.state for r in ranks).most_common())
        )
    unseen = max(rank.process.world_size or 0 for rank in ranks) - len(ranks)
    if unseen > 0:
        lines.append(f"{count(unseen, 'more rank')} of the job cannot be seen on any node's GPUs")
    failed = [rank for rank in ranks if rank.capture and rank.capture.verdict is None]
    lines += [
        f"the capture of {rank.label} failed: {rank.capture.summary}" for rank in failed[:5] if rank.capture
    ]
    if not any(_verdict_of(rank) for rank in ranks):
        lines.append("this rests on counters alone; a capture would show the waves")
    return tuple(lines)

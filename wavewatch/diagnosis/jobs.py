"""Judges a job from its ranks: does it stand still, and which rank holds it up?"""

from collections.abc import Sequence
from dataclasses import replace

from wavewatch.diagnosis import job_sentences as words
from wavewatch.diagnosis.communicators import Comparison
from wavewatch.diagnosis.odd_rank import find_odd_ranks, verdict_of
from wavewatch.diagnosis.timings import Timings
from wavewatch.model.jobs import JobJudgement, JobVerdict, Rank, RankCapture

_CAPTURED: tuple[JobVerdict, ...] = ("faulted", "stuck", "waiting", "polling")
_LAG_S = 20  # a stall is not counted while the driver gives no reading
_SAMPLE_THAT_CLEARS = 3


def settle(ranks: Sequence[Rank], timings: Timings) -> list[Rank]:
    """Drops captures from before the present stall, and lets those that showed work excuse a stall.

    A large job is captured by sample, so a sample in which every rank works speaks for the rest.
    """
    current = [rank if _capture_is_current(rank) else replace(rank, capture=None) for rank in ranks]
    shown = [r.capture for r in current if r.state == "stalled" and r.capture and r.capture.verdict]
    unanimous = len(shown) >= _SAMPLE_THAT_CLEARS and all(_shows_work(capture) for capture in shown)
    for_all = min(shown, key=lambda capture: capture.age_s) if unanimous else None
    return [_excused(rank, for_all or rank.capture, timings) for rank in current]


def _capture_is_current(rank: Rank) -> bool:
    if rank.capture is None:
        return True
    if rank.state == "silent":
        return rank.last_state in ("stalled", "idle") and rank.capture.verdict not in ("working", "clear")
    lag_s = _LAG_S * (rank.still_s > _LAG_S)
    return rank.state in ("stalled", "idle") and rank.capture.age_s <= rank.still_s + rank.age_s + lag_s


def _shows_work(capture: RankCapture) -> bool:
    return capture.verdict in ("working", "clear")


def _excused(rank: Rank, capture: RankCapture | None, timings: Timings) -> Rank:
    if rank.state != "stalled" or capture is None or not _shows_work(capture):
        return rank
    if capture.age_s > rank.still_s + rank.age_s:
        return replace(rank, capture=None)  # the stall began after it
    if capture.age_s < timings.quiet_s:
        return replace(rank, state="working", still_s=0, evidence=capture.summary, load=())
    return replace(rank, still_s=capture.age_s - timings.quiet_s, capture=None)


def judge_job(
    name: str, ranks: Sequence[Rank], timings: Timings, counts: Comparison | None = None
) -> JobJudgement | None:
    """None while the job goes on. The ranks have been through `settle`."""
    stalled = [rank for rank in ranks if rank.state == "stalled"]
    still_s = max((rank.still_s for rank in stalled), default=0)
    verdicts = {verdict_of(rank) for rank in stalled}
    if not stalled or (still_s < timings.suspect_after_s and not verdicts & {"stuck", "faulted"}):
        return _judge_idle(name, ranks, timings)
    verdict: JobVerdict = next((each for each in _CAPTURED if each in verdicts), "suspected")
    counts = counts or Comparison()
    found = find_odd_ranks(ranks, counts, timings)
    suspect, nodes = found.suspect, {ranks[index].node for index in found.odd}
    node = nodes.pop() if found.sure and len(nodes) == 1 else None
    reasons = set(found.odd.values())
    quoted = [rank for rank in stalled if verdict_of(rank) == verdict]
    witness = ranks[suspect] if suspect is not None and ranks[suspect] in quoted else next(iter(quoted), None)
    sentences = [words.opening(name, verdict, still_s)]
    if suspect is None:
        if witness is None or (len(ranks) > 1 and (verdict == "waiting" or node)):
            sentences.append(words.nobody(ranks, found, node))
    elif ranks[suspect] is not witness or verdict == "waiting":
        sentences.append(words.blame(ranks, suspect, found.odd[suspect], counts))
    if witness and witness.capture and (verdict != "waiting" or len(ranks) == 1):
        sentences.append(words.quotation(witness, witness.capture.summary))
    return JobJudgement(
        verdict=verdict,
        still_s=still_s,
        summary=" ".join(sentences),
        evidence=words.evidence(ranks, found, counts, node),
        suspect=suspect,
        suspect_node=node,
        reason=reasons.pop() if len(reasons) == 1 and (node or suspect is not None) else None,
        capture=witness.capture.id if witness and witness.capture else None,
    )


def _judge_idle(name: str, ranks: Sequence[Rank], timings: Timings) -> JobJudgement | None:
    live = [rank for rank in ranks if rank.state != "exited"]
    # A pulse or two that go missing do not end an idle spell.
    heard = [rank for rank in live if (rank.state, rank.last_state) != ("silent", "idle")]
    if len(live) < 2 or not heard or not all(rank.state == "idle" and rank.holds_memory for rank in heard):
        return None
    still_s = min(rank.still_s for rank in heard)
    was_working = any(rank.process.seen_working for rank in live)
    if still_s < timings.idle_after_s or not was_working or live[0].process.profile == "service":
        return None
    summary = words.opening(name, "idle", still_s)
    summary += (
        f" All {len(live):,} ranks wait on the host, perhaps for storage, the network or a data loader."
    )
    evidence = ("the job was working, and now no rank runs a kernel",)
    return JobJudgement(verdict="idle", still_s=still_s, summary=summary, evidence=evidence)

"""A job whose pace has dropped, and stays down."""

from collections.abc import Iterator

from wavewatch.diagnosis.detection import About, Finding, JobDetector, Level
from wavewatch.diagnosis.pace import LEAST_DROP, SLOW_AFTER_S
from wavewatch.diagnosis.profiles import commonest_places
from wavewatch.diagnosis.slow_hosts import slow_hosts
from wavewatch.diagnosis.slow_view import SlowView
from wavewatch.diagnosis.stragglers import Straggler, degraded_links, throttled_gpus, throttled_together
from wavewatch.diagnosis.views import JobView
from wavewatch.diagnosis.wording import capitalised, count, duration
from wavewatch.model.causes import Cause, CauseSuspect, cause_of

_MEASURES = {"arithmetic": "arithmetic activity times the clock", "memory": "memory activity, which is rough"}
_MOST_LISTED = 8


def check(view: JobView) -> Iterator[Finding]:
    slow, ranks = view.slow, view.ranks
    if slow is None or not slow.track.slow or not ranks:
        return
    # Hardware comes first: behind a slow GPU or link, a host looks odd too.
    found = throttled_gpus(ranks, slow) or degraded_links(slow) or slow_hosts(ranks, slow)
    one = found[0] if len(found) == 1 else None
    nodes = {ranks[each.rank].node for each in found}
    node = next(iter(nodes)) if len(nodes) == 1 else None
    sentence, cause = _explain(view, slow, found, node)
    track, on_the_gpu = slow.track, one and one.kind == "gpu-throttled"
    yield Finding(
        kind="job",
        verdict="slow",
        level=Level.WARNING,
        summary=f"Job {view.name} runs at {1 - slow.drop:.0%} of its usual pace, and has been slow for"
        f" {duration(track.low_s)}. {sentence}",
        cause=cause,
        evidence=tuple(_evidence(view, slow, found)),
        lasted_s=track.low_s,
        gpu_count=sum({(rank.node, rank.gpu): rank.gpu_count for rank in ranks}.values()),
        follows=(f"{node}/{ranks[one.rank].pci_address}",) if one and on_the_gpu else (),
        suspect=one.rank if one else None,
        suspect_node=node,
        lost_share=round(min(track.lost_s / track.low_s, 1), 3),
    )


def _explain(view: JobView, slow: SlowView, found: list[Straggler], node: str | None) -> tuple[str, Cause]:
    if not found:
        together = throttled_together(view.ranks, slow)
        cause = cause_of("gpu-throttled" if together else "unknown", "investigate")
        return together or "No rank is seen to hold it up.", cause
    first, rank = found[0], view.ranks[found[0].rank]
    if len(found) == 1:
        process = rank.process
        who = CauseSuspect(rank=process.rank, pid=process.pid, node=node, pci_address=rank.pci_address)
        cause = cause_of(first.kind, "investigate", who, place=first.place)
        return f"{capitalised(rank.label)} {first.why}.", cause
    kind = first.kind if all(each.kind == first.kind for each in found) else "unknown"
    cause = cause_of(kind, "investigate", *([CauseSuspect(node=node)] if node else []))
    return f"{count(len(found), 'rank')}{f' on {node}' if node else ''} may each hold it up.", cause


def _evidence(view: JobView, slow: SlowView, found: list[Straggler]) -> Iterator[str]:
    track, mark = slow.track, "" if found[1:] else ", the suspect,"
    yield from (f"{view.ranks[each.rank].label}{mark} {each.why}" for each in found[:_MOST_LISTED])
    yield (
        f"the job's pace is measured as its GPUs' {_MEASURES[track.source or 'memory']}; its usual pace is"
        f" the median of {count(len(track.usual_rates), 'minute')} before the drop"
    )
    if found:
        return
    if places := commonest_places(slow.profiles.values()):
        yield places
    yield from sorted({each.note for each in slow.profiles.values() if each.note})[:3]
    if not slow.profiles:
        yield "no stacks have been sampled: that takes a current agent with --probe auto"


DETECTOR = JobDetector(
    check,
    About(
        "counters, clocks and sampled stacks",
        f"[{LEAST_DROP:.0%} below the job's usual pace for {SLOW_AFTER_S} s](slow.md)",
        "investigate",
        "made-up input",
    ),
)

"""A job whose ranks are stalled, or all idle."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wavewatch.diagnosis import holds
from wavewatch.diagnosis.causes import cause_of_hang
from wavewatch.diagnosis.detection import About, Finding, JobDetector, Level
from wavewatch.diagnosis.job_evidence import led_by_suspect
from wavewatch.diagnosis.jobs import judge_job
from wavewatch.diagnosis.node_causes import with_node_faults
from wavewatch.diagnosis.probed_jobs import with_probes, without_blame
from wavewatch.diagnosis.stack_tree import stack_tree
from wavewatch.diagnosis.timings import Timings
from wavewatch.diagnosis.views import JobView
from wavewatch.model.causes import Cause
from wavewatch.model.jobs import JobJudgement, Rank

_IN_A_KERNEL = {"stuck": "become stuck together", "faulted": "faulted together"}
_ALIKE_JOBS, _ANY_JOBS = 5, 10  # that make a group. In a large fleet, a few jobs stall together by chance
_IDLE_BEFORE_SILENCE_S = 60


def check(view: JobView) -> Iterator[Finding]:
    by_gpus = judge_job(f"job {view.name}", view.ranks, _thresholds(view), view.counts)
    ranks, (judged, found) = view.ranks, with_probes(view, by_gpus)
    if judged is None:
        return
    urgency = found.urgency if found else "unknown"
    held = holds.reason_to_hold(view, judged, urgency)
    if held == holds.SERVICE:
        judged = without_blame(view, judged)
    index = 0 if len(ranks) == 1 and held != holds.SERVICE else judged.suspect
    suspect = None if index is None else ranks[index]
    on_the_gpu = found is None or found.on_the_gpu
    cause = found.cause if found else cause_of_hang(view, judged, index, held)
    finding = Finding(
        kind="job",
        verdict=judged.verdict,
        level=Level.STALLED,
        summary=judged.summary,
        cause=cause,
        evidence=led_by_suspect(judged.evidence, ranks, suspect, judged.suspect_node),
        lasted_s=judged.still_s,
        alert_after_s=None
        if held == holds.LONE
        else holds.alert_after_s(judged.verdict, urgency, view.timings),
        held=held,
        gpu_count=sum({(rank.node, rank.gpu): rank.gpu_count for rank in ranks}.values()),
        explains=(f"{suspect.node}/pid {suspect.process.pid}",) if suspect else (),
        follows=_failures_under([suspect] if suspect else ranks, judged),
        group=_group(judged.verdict, cause),
        group_size=_ALIKE_JOBS if judged.verdict in _IN_A_KERNEL else _ANY_JOBS,
        suspect=index,
        suspect_node=suspect.node if suspect else judged.suspect_node,
        capture=judged.capture,
        stacks=stack_tree(ranks, view.probes, index),
        # A checkpoint explains the stall, and a debugger would only lengthen it.
        wants_captures=on_the_gpu and judged.verdict != "idle" and held != holds.CHECKPOINT,
        certain=urgency == "certain" or judged.verdict in _IN_A_KERNEL or judged.reason == "lost",
        progress=holds.has_heavy_io(ranks),
        loses_time=held != holds.SERVICE,
    )
    yield with_node_faults(finding, view.node_faults)


def _group(verdict: str, cause: Cause) -> str:
    """Bugs in different kernels are different troubles."""
    if verdict in _IN_A_KERNEL:
        return _IN_A_KERNEL[verdict] + (f" in {cause.function[:100]}" if cause.function else "")
    return f"{'been idle' if verdict == 'idle' else 'been stalled'} together for {{duration}}"


def _thresholds(view: JobView) -> Timings:
    """A rule that raises a threshold does not end a hang."""
    if view.previous is None:
        return view.timings
    name = "idle_after_s" if view.previous.verdict == "idle" else "suspect_after_s"
    return replace(view.timings, **{name: min(getattr(view.timings, name), view.previous.lasted_s)})


def _hung_before_silence(rank: Rank, judged: JobJudgement) -> bool:
    long_idle = judged.verdict == "idle" and judged.still_s - rank.age_s > _IDLE_BEFORE_SILENCE_S
    return rank.last_state == "stalled" or long_idle


def _failures_under(ranks: Sequence[Rank], judged: JobJudgement) -> tuple[str, ...]:
    keys = {f"{r.node}/down" for r in ranks if r.state == "silent" and not _hung_before_silence(r, judged)}
    for rank in ranks:
        # To an agent that starts after a GPU is lost, the process on it seems to have exited.
        if rank.fault or rank.state == "exited" or (rank.pci_address and rank.state in ("lost", "unknown")):
            keys.add(f"{rank.node}/{rank.pci_address or 'gpu'}")
    return tuple(sorted(keys))


DETECTOR = JobDetector(
    check,
    About(
        "counters, probes and captures",
        "[a stall of 30 s, or 5 idle minutes](decisions.md#when-a-job-hangs)",
        "by its cause",
        "hardware",
    ),
)

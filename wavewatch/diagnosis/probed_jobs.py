"""Joins what a job's GPUs show with what its probes show."""

from collections import Counter
from dataclasses import replace

from wavewatch.diagnosis.host_causes import Explanation, explain
from wavewatch.diagnosis.job_sentences import COUNTERS_ALONE, opening
from wavewatch.diagnosis.views import JobView
from wavewatch.diagnosis.wording import capitalised, count, duration
from wavewatch.model.jobs import JobJudgement

STARTING_S = 120


def with_probes(view: JobView, judged: JobJudgement | None) -> tuple[JobJudgement | None, Explanation | None]:
    """The explanation is given only where it replaces the cause that the GPUs would give."""
    found = explain(view.ranks, view.probes, view.counts)
    if found and found.urgency == "resting" and judged and judged.verdict == "idle":
        return None, None
    if found and any(rank.process.profile == "service" for rank in view.ranks) and not view.counts.mismatch:
        found = None  # its ranks wait between requests, in any place
    judged = judged or (_from_probes(view, found) if found else None)
    if judged is None:
        return None, None
    judged = replace(judged, evidence=_evidence(view, judged, found))
    if (
        found is None
        or judged.verdict in ("stuck", "faulted")
        or judged.reason in ("lost", "faulted", "silent")
    ):
        return judged, None
    # An idle rank that waits for a peer is a victim.
    cleared = judged.reason == "idle" and (judged.suspect is None or judged.suspect in found.waiting)
    if found.on_the_gpu and not (cleared or found.urgency == "starting" or judged.verdict == "idle"):
        return judged, None
    name, hung = f"job {view.name}", found.urgency in ("certain", "blocked")
    first = f"{capitalised(name)} has hung for {duration(judged.still_s)}." if hung else None
    summary = f"{first or opening(name, judged.verdict, judged.still_s)} {found.sentence}"
    return replace(judged, summary=summary, suspect=found.suspect, suspect_node=None, reason=None), found


def without_blame(view: JobView, judged: JobJudgement) -> JobJudgement:
    """A service's first rank waits for a request, and the others for it. A failure under it still counts."""
    if judged.reason in ("lost", "faulted", "silent", "exited", "dead"):
        return judged
    first = f"Job {view.name} has made no progress for {duration(judged.still_s)}."
    summary = f"{first} It is a service, and may only be waiting for a request."
    return replace(judged, summary=summary, suspect=None, suspect_node=None, reason=None)


def _from_probes(view: JobView, found: Explanation) -> JobJudgement | None:
    """Probes can show a hang sooner than counters do, and hangs that counters never show."""
    live = [rank for rank in view.ranks if rank.state != "exited"]
    stalls = [rank.still_s for rank in live if rank.state == "stalled"]
    if not stalls and not (live and all(rank.state == "idle" for rank in live)):
        return None
    still_s = max(stalls) if stalls else min(rank.still_s for rank in live)
    after_s = {"certain": 0, "blocked": view.timings.suspect_after_s, "starting": STARTING_S}.get(
        found.urgency
    )
    if after_s is None or still_s < after_s:
        return None
    return JobJudgement(verdict="suspected" if stalls else "idle", still_s=still_s, summary="", evidence=())


def _evidence(view: JobView, judged: JobJudgement, found: Explanation | None) -> tuple[str, ...]:
    if not view.probes:
        return judged.evidence
    on_host = found is not None and not found.on_the_gpu
    stale = (COUNTERS_ALONE, "the evidence singles out no rank")
    lines = [line for line in judged.evidence if not (on_host and line.startswith(stale))]
    read = sum(bool(each.own.threads and each.own.threads[0].state) for each in view.probes.values())
    lines += [*view.counts.evidence, f"probes show {read:,} of {count(len(view.ranks), 'rank')}"]
    notes = Counter(each.note for each in view.probes.values() if each.note).most_common(3)
    return tuple(dict.fromkeys([*lines, *(f"for {count(n, 'rank')}, {note}" for note, n in notes)]))

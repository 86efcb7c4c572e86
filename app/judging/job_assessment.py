"""What a job's incident should become. This only reads, so it holds no lock and can run in any process.

`jobs.py` writes its result in one short transaction.
"""

from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import select

from wavewatch.app.core.context import Context
from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.app.incidents.schemas import ranks_of
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.ranks import JobRecord, Member, PulseOf
from wavewatch.app.jobs.reruns import has_abandoned_ranks
from wavewatch.app.judging.capture_requests import choose_captures
from wavewatch.app.judging.job_reports import job_report
from wavewatch.app.judging.job_view import gather
from wavewatch.app.judging.reports import Report, previous_of
from wavewatch.app.rules.rule_set import RuleSet
from wavewatch.diagnosis.deadlines import unchanged_for_s
from wavewatch.diagnosis.detection import Finding, check_job, worst_of
from wavewatch.diagnosis.endings import Ending, is_recovering, job_ending, run_has_ended
from wavewatch.diagnosis.views import JobView, Previous

_AGAIN_S = 2
_SETTLED_AGAIN_S, _SETTLED_AFTER_S = 10, 120  # once it has alerted or is held, nobody waits for this
_RANKS_PER_EXTRA_S = 500
_PROBES_MATTER_S = 150


class Assessment(NamedTuple):
    """It is small, whatever the job's size."""

    again_s: float | None  # when to look again, if at all
    unchanged_for_s: float = 0  # time alone changes nothing before then
    abandoned: bool = False  # some ranks must be ended first
    report: Report | None = None
    captures: tuple[Member, ...] = ()
    ending: Ending | None = None
    run_ended: bool = False
    recovering: bool = False


def assess(
    context: Context, pulse_of: PulseOf, job: JobRecord, rules: RuleSet, known: IncidentRecord | None
) -> Assessment:
    with context.database.read() as db:
        gathered = gather(context, db, job, rules, pulse_of)
        packed = known and db.scalar(select(incidents.c.ranks).where(incidents.c.id == known.id))
        view = gathered.view
        has_silent = any(rank.state == "silent" for rank in view.ranks)
        if has_silent and has_abandoned_ranks(context, db, job.id, pulse_of):
            return Assessment(0, abandoned=True)
    previous = previous_of(known, context.now(), ranks_of(packed)) if known and packed else None
    if known and known.calm_since is None:
        view = replace(view, previous=previous)
    if previous and has_silent:
        gathered = gathered._replace(view=(view := _with_known_silence(view, previous)))
    ended = previous is not None and run_has_ended(view, previous)
    findings = [] if ended else check_job(view)
    finding = worst_of(findings) if findings else None
    ignored = finding is not None and finding.verdict != "faulted" and rules.meant_to_wait(gathered.target)
    if known is None and (finding is None or ignored):
        again_s: float | None = _SETTLED_AGAIN_S if has_silent else None
        if view.probes and max(rank.still_s for rank in view.ranks) < _PROBES_MATTER_S:
            # What they show can open an incident before a pulse would start this.
            again_s = _again_s(context, view, None)
        return Assessment(again_s, unchanged_for_s(view, None))
    again_s = _again_s(context, view, known)
    if finding is None or ignored:
        assert known
        ending = Ending("meant-to-wait") if ignored else _ending(view, known)
        return Assessment(again_s, ending=ending, run_ended=ended, recovering=not ending and _recovers(view))
    if known and not _is_urgent(known, finding) and _recovers(view):
        return Assessment(again_s, recovering=True)  # it waits for the other ranks
    captures: tuple[Member, ...] = ()
    if finding.wants_captures and rules.effective(gathered.target).effects.capture is not False:
        open_id = known.id if known and known.resolved_at is None else None
        captures = choose_captures(context, open_id, gathered.members, view.counts)
    report = job_report(job, f"job:{job.key}", gathered, rules, finding)
    return Assessment(again_s, unchanged_for_s(view, finding), report=report, captures=captures)


def _with_known_silence(view: JobView, previous: Previous) -> JobView:
    """A server that has just started gives each node time to report, but for those that were down already."""
    least_s = view.timings.silent_after_s
    down = {rank.node for rank in previous.ranks if rank.state == "silent" and rank.still_s >= least_s}
    ranks = (replace(r, still_s=r.age_s) if r.state == "silent" and r.node in down else r for r in view.ranks)
    return replace(view, ranks=tuple(ranks))


def _again_s(context: Context, view: JobView, known: IncidentRecord | None) -> float:
    settled = known and (known.paged_at or known.held or known.resolved_at)
    if known and settled and context.now.age(known.opened_at) > _SETTLED_AFTER_S:
        return _SETTLED_AGAIN_S
    return _AGAIN_S + min(len(view.ranks), 3000) / _RANKS_PER_EXTRA_S


def _ending(view: JobView, known: IncidentRecord) -> Ending | None:
    if view.previous is None:  # it has ended already, and is open only in case it comes back
        return Ending("went-on" if known.pause_s else "stopped")
    return job_ending(view, view.previous)


def _recovers(view: JobView) -> bool:
    return view.previous is not None and is_recovering(view, view.previous)


def _is_urgent(known: IncidentRecord, finding: Finding) -> bool:
    return finding.verdict in ("stuck", "faulted") and finding.verdict != known.verdict

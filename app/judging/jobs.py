"""Runs the detectors on a job, and hands what they find to the reconciler."""

from sqlalchemy import select

from wavewatch.app.core.context import Context
from wavewatch.app.incidents import timeline
from wavewatch.app.incidents.records import IncidentRecord, tracked
from wavewatch.app.jobs.ranks import JobRecord, job_record, pulses_of_job
from wavewatch.app.jobs.reruns import end_abandoned_ranks
from wavewatch.app.jobs.sizes import large_jobs
from wavewatch.app.jobs.tables import jobs
from wavewatch.app.judging.capture_requests import request_capture, withdraw_automatic
from wavewatch.app.judging.child_process import ChildProcess
from wavewatch.app.judging.clock_steps import follow_clock
from wavewatch.app.judging.job_assessment import Assessment, assess
from wavewatch.app.judging.pacing import LOOK_AGAIN_S, Pacing, inputs_of
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.app.judging.triggers import jobs_to_judge
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.rules.rule_set import RuleSet, load_rules

_AGAIN_S = 2


def judge(context: Context, family: str) -> float | None:
    follow_clock(context)
    with context.database.read() as db:
        namesakes = [job_record(row) for row in db.execute(select(jobs).where(jobs.c.family == family))]
        large = large_jobs(db, [family], context.now())
    asked = ((_judge_large if job.id in large else _judge_small)(context, job) for job in namesakes)
    waits = [wait_s for wait_s in asked if wait_s is not None]
    return context.now() + min(waits) if waits else None


def _judge_small(context: Context, job: JobRecord) -> float | None:
    """In how many seconds to look again, if at all."""
    rules, known = _rules_and_incident(context, job)
    return _apply(context, job, known, assess(context, latest_pulses(context).get, job, rules, known)).again_s


def _judge_large(context: Context, job: JobRecord) -> float | None:
    """Takes a cheap look, and judges the job only if that shows a reason."""
    pacing, child = context.instance(Pacing), context.instance(ChildProcess)
    (rules, known), pulses = _rules_and_incident(context, job), pulses_of_job(context, job.id)
    if not pulses and known is None:
        pacing.forget(job.id)
        return None
    inputs = inputs_of(context, job, rules, known, pulses)
    if wait_s := pacing.wait_s(job.id, inputs):
        child.start()  # it takes a second to load
        return wait_s
    if child.busy:  # or two large jobs would take both threads from the small ones
        return _AGAIN_S
    found = _apply(context, job, known, child.call(assess, pulses.get, job, rules, known))
    timings, now = context.settings.timings, context.now()
    # Such pulses would start this task anew at each commit.
    calling = (
        job.family in jobs_to_judge(each, timings) for each in pulses.values() if not each.is_stale(now)
    )
    if found.again_s is None and not any(calling):
        pacing.forget(job.id)
        return None
    pacing.note_judged(job.id, inputs, found.unchanged_for_s or found.again_s or 0)
    return LOOK_AGAIN_S


def _rules_and_incident(context: Context, job: JobRecord) -> tuple[RuleSet, IncidentRecord | None]:
    with context.database.read() as db:
        rules = load_rules(db, context.now(), context.settings.timings)
        return rules, next(iter(tracked(db, f"job:{job.key}")), None)


def _apply(context: Context, job: JobRecord, known: IncidentRecord | None, found: Assessment) -> Assessment:
    """Gives `found`, or one that says to judge again sooner."""
    if found.abandoned:
        end_abandoned_ranks(context, job.id)
    if found.abandoned or (known is None and found.report is None):
        return found
    with timeline.writing(context) as db:
        reconciler, current = Reconciler(context, db), next(iter(tracked(db, f"job:{job.key}")), None)
        if (current and (current.id, current.resolved_at)) != (known and (known.id, known.resolved_at)):
            return Assessment(_AGAIN_S)  # an operator has just resolved it, so the view is out of date
        if current and current.alerting.ending:
            return Assessment(_AGAIN_S)
        if found.report:
            if incident_id := reconciler.found(current, found.report):
                for member in found.captures:
                    request_capture(context, db, member, job.id, incident_id, None)
        elif current:
            if found.ending:
                withdraw_automatic(db, current.id, context.now(), "the job was no longer stalled")
            # With its processes gone it cannot come back.
            last = current._replace(came_back=False) if found.run_ended else current
            if reconciler.not_found(last, found.ending):
                return Assessment(0)  # a new run may hang already
            if found.recovering and not current.recovering_since:
                reconciler.change(current.id, recovering_since=context.now())
    return found

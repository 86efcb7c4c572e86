"""Runs the detectors on nodes, and hands what they find to the reconciler."""

from collections import defaultdict
from collections.abc import Iterator

from wavewatch.app.core.context import Context
from wavewatch.app.incidents import timeline
from wavewatch.app.incidents.records import IncidentRecord, tracked
from wavewatch.app.judging import retirement
from wavewatch.app.judging.clock_steps import follow_clock
from wavewatch.app.judging.health import faults_after, note_faults
from wavewatch.app.judging.incident_changes import is_news, lasted_s
from wavewatch.app.judging.node_reports import reports_of
from wavewatch.app.judging.node_view import GatheredNode, gather, scope_of
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.app.judging.reports import Report, previous_of
from wavewatch.app.judging.triggers import JUDGE_NODE
from wavewatch.app.nodes.health import Faults, load_faults
from wavewatch.app.rules.rule_set import RuleSet, load_rules
from wavewatch.app.work.queue import Task, claim, release_all
from wavewatch.diagnosis.detection import Level
from wavewatch.diagnosis.endings import node_ending

NODES_AT_ONCE = 50  # pulses wait behind each transaction
_GAUGES_EVERY_S = 30


def judge_waiting(context: Context, key: str) -> float | None:
    """With others that wait for this task, since a burst of events can name thousands of nodes."""
    others = claim(context, [Task(JUDGE_NODE, judge_waiting)], NODES_AT_ONCE - 1)
    judged = judge(context, [int(key), *(int(each.key) for each in others)], current_rules(context))
    again_at = context.now() + 1
    release_all(context, {each: None if int(each.key) in judged else again_at for each in others})
    return None if int(key) in judged else again_at


def current_rules(context: Context) -> RuleSet:
    with context.database.read() as db:
        return load_rules(db, context.now(), context.settings.timings)


def judge(context: Context, node_ids: list[int], rules: RuleSet) -> dict[int, float]:
    """Until when each result holds, if nothing but time and gauges changes.

    A node whose incidents have changed meanwhile is left out, for later.
    """
    follow_clock(context)
    with context.database.read() as db:
        gathered, faults = list(gather(context, db, node_ids, rules)), load_faults(db, node_ids)
    now, concerned, until = context.now(), [], dict.fromkeys(node_ids, 0.0)
    reports = {node.id: [] if node.retired else reports_of(node, rules) for node in gathered}
    for node in gathered:
        if _has_news(node, reports[node.id], faults.get(node.id, {}), rules, now):
            concerned.append(node)
        else:
            until[node.id] = now + min(_timers_s(node, reports[node.id], now))
    if not concerned:
        return until
    with timeline.writing(context) as db:
        reconciler, current = Reconciler(context, db), defaultdict(list)
        for incident in tracked(db, *(scope_of(node.id) for node in concerned)):
            current[incident.open_scope].append(incident)
        for node in concerned:
            known = current[scope_of(node.id)]
            if list(map(_version, known)) != list(map(_version, node.incidents)):
                del until[node.id]
            elif node.retired or retirement.is_due(node, rules):
                retirement.retire(context, db, "wavewatch", node.id)
            else:
                _reconcile(context, reconciler, node, known, reports[node.id])
        note_faults(db, {node.id: reports[node.id] for node in concerned})
    return until


def _has_news(node: GatheredNode, reports: list[Report], faults: Faults, rules: RuleSet, now: float) -> bool:
    """Whether there is anything to write. Until then, no writer waits."""
    if not (reports or node.incidents or faults):
        return False
    if (
        node.retired
        or retirement.is_due(node, rules)
        or faults_after(faults, reports, node.incidents) != faults
    ):
        return True
    return any(
        (known is None or is_news(known, report, now))
        if report
        else known and (known.alerting.due or node_ending(node.view, previous_of(known, now)))
        for known, report in _pairs(node.incidents, reports)
    )


def _timers_s(node: GatheredNode, reports: list[Report], now: float) -> Iterator[float]:
    yield _GAUGES_EVERY_S
    if node.view.silent_s and not node.view.had("silent"):
        yield 0
    for known, report in _pairs(node.incidents, reports):
        if not (known and report):  # any pulse can bring the reading that ends it
            yield 0 if node.view.pulse else _GAUGES_EVERY_S
        elif after_s := report.finding.alert_after_s:
            left_s = after_s - lasted_s(known, report.finding, now)
            yield left_s if left_s > 0 else _GAUGES_EVERY_S


def _version(incident: IncidentRecord) -> tuple[object, ...]:
    return incident.id, incident.level, incident.calm_since, incident.resolved_at


def _reconcile(
    context: Context,
    reconciler: Reconciler,
    node: GatheredNode,
    known: list[IncidentRecord],
    reports: list[Report],
) -> None:
    for before, report in _pairs(known, reports):
        if report:
            reconciler.found(before, report)
        elif before:
            reconciler.not_found(before, node_ending(node.view, previous_of(before, context.now())))


def _pairs(
    known: list[IncidentRecord], reports: list[Report]
) -> Iterator[tuple[IncidentRecord | None, Report | None]]:
    """Each subject's incident and finding."""
    by_subject = {each.subject: each for each in known}
    for report in reports:
        before = by_subject.get(report.subject)
        # A warning that outlasts a fault must not keep its incident open, or the next fault is no news.
        if not (before and report.finding.level == Level.WARNING < before.level):
            yield by_subject.pop(report.subject, None), report
    yield from ((each, None) for each in by_subject.values())

"""Looks at all open incidents together: folds them, groups them, and sends the alerts that are due."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace
from sqlalchemy import Connection

from wavewatch.app.core.context import Context
from wavewatch.app.delivery.news import untold
from wavewatch.app.delivery.routing import Router
from wavewatch.app.delivery.service import tell_untold
from wavewatch.app.incidents import timeline
from wavewatch.app.incidents.records import IncidentRecord, find_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.judging import folding, groups
from wavewatch.app.judging.clock_steps import follow_clock
from wavewatch.app.judging.folding import Change, OpenIncidents, set_values
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.diagnosis.wording import count, duration, listing

_AGAIN_S = 6  # for its timers only: a change of any incident starts it at once
# A group alerts once it has stopped growing, so that the alert can say how large it is.
_GROUP_QUIET_S, _GROUP_WAIT_S = 10, 30
# Each pass reads all open incidents. While there are many, their changes share a pass.
_MANY, _REST_PER_INCIDENT_S = 500, 0.002


class _LastPass:
    def __init__(self, _context: Context) -> None:
        self.ended_at = self.rest_s = 0.0


def send_due(context: Context, _key: str) -> float | None:
    def load(db: Connection) -> OpenIncidents:
        return OpenIncidents(find_incidents(db, incidents.c.resolved_at.is_(None)), context.now)

    last = context.instance(_LastPass)
    if last.ended_at <= context.now() < last.ended_at + last.rest_s:
        return last.ended_at + last.rest_s
    follow_clock(context)
    steps = (folding.unfold, folding.fold, groups.gather, groups.describe, _summarise, _alert)
    with context.database.read() as db:
        open_ = load(db)
        is_needed = any(next(step(open_), None) for step in steps) or any(
            untold(Router(context.settings, db), open_.by_id.values(), context.now)
        )
    if is_needed:  # seldom, and until then no writer waits
        with timeline.writing(context) as db:
            reconciler, open_ = Reconciler(context, db), load(db)
            for step in steps:
                changes = list(step(open_))
                for change in changes:
                    change(reconciler)
                open_ = load(db) if changes else open_
            tell_untold(context, db, open_.by_id.values())
    last.ended_at, many = context.now(), len(open_.by_id) >= _MANY
    last.rest_s = min(len(open_.by_id) * _REST_PER_INCIDENT_S, _AGAIN_S) if many else 0
    return context.now() + _AGAIN_S if open_.by_id else None


def _summarise(open_: OpenIncidents) -> Iterator[Change]:
    """What is folded does not alert, so its cause's sentence tells of it."""
    for each in (each for each in open_.by_id.values() if each.kind != "job"):
        folded = list(open_.descendants(each))
        jobs = [
            job for job in folded if job.kind == "job" and (each.kind, job.folded_into) != ("fleet", each.id)
        ]
        suffix = ""
        if [(job.job_id, job.verdict != "slow") for job in jobs] == [(each.job_id, True)]:
            suffix = " That job has hung."
        elif jobs:
            suffix = (
                f" It holds up job{'s' * (len(jobs) > 1)} {listing([job.job_name or '' for job in jobs])}."
            )
        if each.kind == "gpu" and (more := sum(other.kind == "gpu" for other in folded)):
            suffix += f" {count(more, 'more GPU')} of the node failed with it."
        if suffix != each.alerting.suffix:
            summary = each.summary.removesuffix(each.alerting.suffix) + suffix
            yield partial(
                set_values, each.id, summary=summary, alerting=replace(each.alerting, suffix=suffix)
            )


def _alert(open_: OpenIncidents) -> Iterator[Change]:
    for root in open_.children[None]:
        wanted = _wants_alert(open_, root) and root.alerted_level < root.level
        waits = wanted and root.is_group and _still_grows(open_, root)
        if wanted and not waits:
            yield partial(Reconciler.alert, known=root)
        elif _is_overdue(open_, root):
            why = f"Nobody has acknowledged it in {duration(open_.clock() - (root.paged_at or 0))}."
            yield partial(Reconciler.escalate, known=root, why=why)
        tree = (root, *open_.descendants(root))
        reasons = ((each, None if each.paged_at is not None else _held(open_, each)) for each in tree)
        if holds := {
            each.id: why for each, why in reasons if why != each.held and not (each is root and wanted)
        }:
            yield partial(Reconciler.hold, reasons=holds)
        for each in tree:
            if each.alerting.ending and not waits:
                yield partial(Reconciler.resolve, known=each, resolution=each.alerting.ending)


def _own_hold(open_: OpenIncidents, incident: IncidentRecord) -> str | None:
    state = incident.alerting
    if state.muted or incident.acknowledged_by is not None:
        return state.muted or f"{incident.acknowledged_by} has acknowledged it"
    if not state.immediate and incident.kind != "fleet":
        for each in open_.descendants(incident):
            if each.paged_at is not None:
                return f"incident {each.id} has alerted for the same cause"
    return state.held


def _held(open_: OpenIncidents, incident: IncidentRecord) -> str | None:
    if incident.folded_into is not None and not incident.alerting.muted:
        return f"incident {incident.folded_into} has the same cause"
    return _own_hold(open_, incident)


def _wants_alert(open_: OpenIncidents, incident: IncidentRecord) -> bool:
    """A cause alerts no later than what follows from it would have."""
    children = (each for each in open_.children.get(incident.id, ()) if each.alerted_level < each.level)
    due = incident.alerting.due or any(_wants_alert(open_, each) for each in children)
    return due and not _own_hold(open_, incident)


def _still_grows(open_: OpenIncidents, group: IncidentRecord) -> bool:
    joined_s = min(_changed_ago_s(open_, each) for each in open_.children[group.id])
    return joined_s < _GROUP_QUIET_S and _changed_ago_s(open_, group) < _GROUP_WAIT_S


def _changed_ago_s(open_: OpenIncidents, incident: IncidentRecord) -> float:
    # It lies ahead if the clock was set back before this process began.
    ahead = open_.clock.corrected(incident.opened_at) > open_.clock() + _GROUP_QUIET_S
    if incident.worsened_at or ahead:
        return open_.onset_ago_s(incident)
    return open_.clock.age(incident.opened_at)


def _is_overdue(open_: OpenIncidents, incident: IncidentRecord) -> bool:
    after_s, paged_at = incident.alerting.escalate_after_s, incident.paged_at
    if not (after_s and paged_at) or incident.escalated_at or incident.calm_since:
        return False
    return open_.clock() - paged_at >= after_s and not _own_hold(open_, incident)

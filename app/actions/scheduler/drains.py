"""Which nodes to drain."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import func, select

from wavewatch.app.actions.scheduler.view import FleetView, Plan, Target, allows, cause_in, onset_of
from wavewatch.app.incidents.action_tables import actions
from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.diagnosis.action_guards import most_drained
from wavewatch.diagnosis.anonymous import without_jobs
from wavewatch.diagnosis.wording import count

_NEEDS = {"reset-gpu": "a GPU reset", "reboot-node": "a reboot", "repair-node": "a repair"}
_NOT_ALLOWED = "its agent does not run with --actions drain"


def plan_drains(view: FleetView) -> Iterator[Plan]:
    """The worst faults come first, in case not all may be drained."""
    mode, percent = view.settings.drain, view.settings.most_drained_percent
    if mode == "off" or not view.node_faults:
        return
    own = [
        row
        for row in view.active
        if row.kind == "drain" and row.state != "held" and row.dry_run == view.is_dry_run(mode, row.origin)
    ]
    asked = {row.node_id for row in own if row.state == "requested" and row.started_at is None}
    drained, taken = {row.node_id for row in own} - asked, Counter(row.origin for row in own)
    wanted = {node_id: each for node_id, each in _due(view) if node_id not in drained}
    nodes = view.nodes(set(wanted))
    for node_id, incident in sorted(wanted.items(), key=lambda pair: (-pair[1].level, pair[1].id)):
        node, origin, cause = nodes[node_id], incident.origin, cause_in(incident)
        dry_run, most = view.is_dry_run(mode, origin), most_drained(view.node_counts[origin], percent)
        held, action = view.stop_reason(origin), cause.action if cause else ""
        why = f"Its fault needs {_NEEDS.get(action, action)}."
        if not allows(node, "drain") and origin == "native":
            held, why = held or (None if dry_run else _NOT_ALLOWED), f"{why} But {_NOT_ALLOWED}."
        if not held and node_id not in asked:
            if taken[origin] >= most:
                held = f"at most {count(most, 'node')} may be drained at once, for a limit of {percent:g}%"
            else:
                taken[origin] += 1
        reason = f"wavewatch: incident {incident.id} ({action}): {_without_jobs(incident)}"
        yield Plan("drain", incident.id, origin, dry_run, (Target(node),), why, held, reason)


def _due(view: FleetView) -> Iterator[tuple[int, IncidentRecord]]:
    """A fault drains its node when it would alert. One that a person has overruled does not again."""
    c = actions.c
    settled = c.overruled.is_(True) | c.state.in_(("failed", "skipped"))
    query = select(c.node_id, func.max(c.ended_at)).where(c.kind == "drain", settled)
    oldest = min(each.opened_at for own in view.node_faults.values() for each in own)
    query = query.where(c.ended_at >= oldest).group_by(c.node_id)
    settled_at = {row[0]: row[1] for row in view.db.execute(query)}
    for node_id, faults in view.node_faults.items():
        for each in faults:
            quiet = each.resolved_at or each.calm_since or each.alerting.muted
            if each.alerting.due and not quiet and onset_of(each) > settled_at.get(node_id, 0):
                yield node_id, each
                break


def _without_jobs(incident: IncidentRecord) -> str:
    """Every user can read a node's reason."""
    return without_jobs(incident.summary.removesuffix(incident.alerting.suffix))

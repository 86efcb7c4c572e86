"""What a new finding changes in its subject's incident. Nothing here touches the database."""

import dataclasses

from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.app.judging.reports import Report
from wavewatch.diagnosis.detection import Finding

_SAME_FAILURE_S = 120  # a GPU that faults is often lost a moment later


def is_news(known: IncidentRecord, report: Report, now: float) -> bool:
    """Of a node's incident, for which the passing of time is not written."""
    if known.resolved_at is not None:
        return reopens(known, report.finding)
    return bool(changed_columns(known, report, now).keys() - {"lasted_s"})


def reopens(resolved: IncidentRecord, finding: Finding) -> bool:
    """An operator has resolved it while its finding lasted."""
    same = (finding.level, finding.check) == (resolved.level, resolved.check_name)
    return finding.level >= resolved.level and not same


def lasted_s(known: IncidentRecord, finding: Finding, now: float) -> float:
    if finding.lasted_s is not None:
        return finding.lasted_s
    began = known.worsened_at or known.since + known.moving_s
    return 0 if finding.level > known.level else max((known.calm_since or now) - began, 0)


def changed_columns(known: IncidentRecord, report: Report, now: float) -> dict[str, object]:
    finding = report.finding
    worse = finding.level > known.level
    if known.kind == "job" and not (finding.follows or report.node or known.calm_since):
        # A restart can erase the sign of the failure under it, such as a lost GPU's process.
        report = report._replace(finding=dataclasses.replace(finding, follows=known.alerting.follows))
    values = report.columns(now, lasted_s(known, finding, now), known.alerting.suffix)
    values |= {"calm_since": None, "recovering_since": None}
    if known.paged_at is not None:
        del values["severity"]
    if known.calm_since is not None:
        began = now - (finding.lasted_s or 0)
        values["moving_s"] = known.moving_s + max(began - known.calm_since, 0)
    if worse or values["node"] not in (None, known.node):
        values["folded_into"] = None  # its cause is looked for anew
    if worse:
        values["level"] = finding.level
        if known.paged_at and not known.acknowledged_by and now - known.paged_at < _SAME_FAILURE_S:
            values["alerted_level"] = finding.level
    return {name: value for name, value in values.items() if getattr(known, name) != value}

"""Keeps each node's faults where pages and metrics can read them without its incidents."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from wavewatch.app.incidents.records import IncidentRecord, tracked
from wavewatch.app.judging.node_view import scope_of
from wavewatch.app.judging.reports import Report
from wavewatch.app.nodes.health import Fault, Faults, load_faults, store_faults
from wavewatch.diagnosis.health import addresses_of, is_the_nodes

_OF_EVENTS = ("driver-fault", "driver-warning")


def note_faults(db: Connection, reports: Mapping[int, Sequence[Report]]) -> None:
    """After the reconciler."""
    before, known = load_faults(db, list(reports)), defaultdict(list)
    for incident in tracked(db, *map(scope_of, reports)):
        known[incident.open_scope].append(incident)
    after = {
        key: faults_after(before.get(key, {}), own, known[scope_of(key)]) for key, own in reports.items()
    }
    store_faults(db, {key: faults for key, faults in after.items() if faults != before.get(key, {})})


def faults_after(before: Faults, reports: Sequence[Report], known: Sequence[IncidentRecord]) -> Faults:
    """Of one node. A silence changes no health, and an operator's word ends only an event."""
    lasting = {each.subject: each for each in known if not each.calm_since}
    faults = dict(before)  # one that cannot be read now stays as it was
    for report in reports:
        finding, incident = report.finding, lasting.get(report.subject)
        if not is_the_nodes(finding.cause) or (
            incident and incident.resolved_at and finding.check in _OF_EVENTS
        ):
            faults.pop(report.subject, None)
        else:
            devices = tuple(sorted(addresses_of(finding.device, finding.cause)))
            faults[report.subject] = Fault(finding.severity, devices)
    reported = {report.subject for report in reports}
    return {
        subject: fault
        for subject, fault in faults.items()
        if subject in reported or (subject in lasting and not lasting[subject].resolved_at)
    }

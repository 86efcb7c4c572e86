"""What a job's owner is sent: their own job's incident, and no word of anybody else's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlalchemy import Connection, select

from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.app.incidents.schemas import Incident, incident_fields
from wavewatch.app.incidents.scoped import naming, without_rules
from wavewatch.app.incidents.tables import incident_log, incidents
from wavewatch.diagnosis.labels import state_label
from wavewatch.diagnosis.wording import listing


def load_incident(db: Connection, now: float, incident_id: int) -> Incident:
    columns = (each for each in incidents.c if each.name not in ("ranks", "stacks"))
    row = db.execute(select(*columns).where(incidents.c.id == incident_id)).one()
    return Incident(**incident_fields(row, now))


def beginning(incident: Incident, about: Sequence[IncidentRecord], clusters_fault: bool) -> Incident:
    """All of `about` are this recipient's, and the first is the incident."""
    if incident.kind == "job":
        summary = incident.summary
        if about[1:]:
            summary += f" The same cause holds up {_jobs(each.job_name for each in about[1:])}."
    else:
        hit = _jobs({each.job_id: each.job_name for each in about}.values())
        summary = f"A fault of {_place(incident)} ({state_label(incident.verdict)}) has hit {hit}."
        incident = replace(naming(incident, about[0]), evidence=())
    if clusters_fault:
        summary += " The fault is the cluster's, not the job's."
    severity = about[0].alerting.severity if incident.paged_at is None else incident.severity
    return _private(replace(incident, summary=summary, severity=severity))


def end(db: Connection, incident: Incident, others: Sequence[str | None]) -> Incident:
    if incident.kind != "job":  # by now it can name another owner's job
        summary = f"The fault on {incident.node} is over."
        return _private(replace(naming(incident, None), summary=summary, evidence=()))
    log = incident_log.c
    last = select(log.text).where(log.incident_id == incident.id, log.kind == "resolved")
    how = db.scalar(last.order_by(log.id.desc()).limit(1))
    if incident.resolution == "by-operator" and incident.folded_into:  # the note can be about a whole group
        how = "An operator has resolved it."
    summary = f"The incident of job {incident.job_name} is over. {how or ''}".strip()
    if others:
        summary += f" It is over for {_jobs(others)} too."
    return _private(replace(incident, summary=summary))


def _private(incident: Incident) -> Incident:
    """A rule's name is written for operators, and the incident of a cause can be another owner's."""
    return replace(without_rules(incident), held=None, folded_into=None)


def _place(incident: Incident) -> str:
    index = incident.suspect.gpu_index if incident.gpu and incident.suspect else None
    return f"node {incident.node}" if index is None else f"GPU {index} of {incident.node}"


def _jobs(names: Iterable[str | None]) -> str:
    found = [each or "" for each in names]
    return f"job{'s' * (len(found) > 1)} {listing(found)}"

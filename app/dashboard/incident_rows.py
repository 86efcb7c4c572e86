"""What an incident's row says in a list: the cause first, and the first thing to do."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wavewatch.app.core.roles import Caller
from wavewatch.app.incidents.advice import steps_for
from wavewatch.app.incidents.leading import Folded, LeadingIncident
from wavewatch.app.incidents.schemas import Incident
from wavewatch.diagnosis.labels import incident_cause
from wavewatch.diagnosis.wording import short_name
from wavewatch.model.causes import Cause

_PACE = re.compile(r"runs at [0-9]+% of its usual pace")


class IncidentRow(NamedTuple):
    incident: Incident
    cause: str
    place: str | None  # in the job's code
    step: str | None
    folded: Folded
    gpu_hours: float  # with those of the jobs that are folded into it
    gpu_count: int


def incident_rows(incidents: Sequence[Incident], caller: Caller) -> list[IncidentRow]:
    """One that is folded into another of the list gets no row."""
    by_id: dict[int | None, Incident] = {each.id: each for each in incidents}
    folded = {each.id: Folded() for each in incidents if each.folded_into not in by_id}
    for each in sorted((each for each in incidents if each.id not in folded), key=lambda each: each.id):
        cause = each
        while cause.id not in folded:
            cause = by_id[cause.folded_into]
        own = folded[cause.id]
        own.count, own.first = own.count + 1, own.first or each.id
        own.gpu_hours += each.gpu_hours_counted
        own.gpu_count += each.gpu_count if each.kind == "job" else 0
    return [_row(by_id[key], own, caller) for key, own in folded.items()]


def _row(incident: Incident, listed: Folded, caller: Caller) -> IncidentRow:
    folded = incident.folded if isinstance(incident, LeadingIncident) else listed
    return IncidentRow(
        incident=incident,
        cause=_cause(incident) + _pace(incident),
        place=_place(incident.cause),
        step=steps_for(caller, incident)[0] if incident.state == "open" else None,
        folded=folded,
        gpu_hours=incident.gpu_hours_counted + folded.gpu_hours,
        gpu_count=max(incident.gpu_count, folded.gpu_count),
    )


def _cause(incident: Incident) -> str:
    if incident.kind != "job":  # its first sentence names the fault, and the rest its jobs
        return incident.summary.partition(". ")[0].rstrip(".")
    return incident_cause(incident.cause, incident.kind, incident.verdict)


def _pace(incident: Incident) -> str:
    """A hang is the usual case, so only a slow job says what it does."""
    if (incident.kind, incident.verdict) != ("job", "slow"):
        return ""
    pace = _PACE.search(incident.summary)
    return f": the job {pace[0] if pace else 'is slow'}"


def _place(cause: Cause | None) -> str | None:
    if cause is None:
        return None
    file = cause.file and cause.file.rpartition("/")[2] + (f":{cause.line}" if cause.line else "")
    return " in ".join(filter(None, (file, cause.function and short_name(cause.function)))) or None

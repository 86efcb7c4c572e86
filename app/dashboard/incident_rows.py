"""What an incident's row says in a list: the cause first, and the first thing to do."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wavewatch.app.core.roles import Caller
from wavewatch.app.incidents.advice import steps_for
from wavewatch.app.incidents.leading import Folded, LeadingIncident
from wavewatch.app.incidents.schemas import Incident
from wavewatch.diagnosis.wording import capitalised, short_name
from wavewatch.model.causes import Cause

_PACE = re.compile(r"runs at [0-9]+% of its usual pace")
_CAUSES = {
    "kernel-hang": "A kernel hangs",
    "kernel-fault": "A kernel faulted",
    "collective-mismatch": "Ranks call different collectives",
    "checkpoint": "A checkpoint is read or written",
    "gpu-memory": "Out of GPU memory",
    "host-memory": "Out of host memory",
    "exception": "A rank crashed",
    "data-loader": "A rank waits for its data loader",
    "lock": "A rank waits for a lock",
    "host-busy": "A rank is busy on its host",
    "rank-stopped": "A rank is stopped",
    "rank-exited": "A rank has exited",
    "rank-absent": "A rank has not joined the others",
    "gpu-hardware": "A GPU has failed",
    "gpu-throttled": "A GPU is throttled",
    "driver": "The GPU driver has failed",
    "node-down": "A node is silent",
    "storage": "A rank waits for storage",
    "network": "A network link is faulty",
}
_UNKNOWN = {
    "idle": "All ranks wait on the host; cause unknown",
    "waiting": "Ranks wait in a collective; cause unknown",
    "polling": "A kernel polls, and may be meant to",
    "slow": "Cause unknown",
}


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
    cause = incident.cause
    if incident.kind != "job":  # its first sentence names the fault, and the rest its jobs
        return incident.summary.partition(". ")[0].rstrip(".")
    if cause and cause.kind == "kernel-hang" and not cause.function:  # only its queue may have been seen
        return "Work on a GPU is stuck"
    if cause and cause.kind != "unknown":
        return _CAUSES.get(cause.kind) or capitalised(cause.kind.replace("-", " "))
    if cause and cause.action == "none":
        return "A service may be waiting for a request"
    return _UNKNOWN.get(incident.verdict, "GPUs are stalled; cause unknown")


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

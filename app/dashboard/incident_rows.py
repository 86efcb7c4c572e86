"""What an incident's row says in a list: the cause first, and the first thing to do."""

from collections.abc import Sequence
from typing import NamedTuple

from wavewatch.app.core.roles import Caller
from wavewatch.app.incidents.leading import LeadingIncident
from wavewatch.app.incidents.schemas import Incident
from wavewatch.diagnosis.advice import next_steps
from wavewatch.diagnosis.slow_advice import steps_for_a_slow_job
from wavewatch.diagnosis.wording import capitalised, short_name
from wavewatch.model.causes import Cause, cause_of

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
    folded: Sequence[int]


def incident_rows(incidents: Sequence[Incident], caller: Caller) -> list[IncidentRow]:
    """One that is folded into another of the list gets no row."""
    folded: dict[int | None, list[int]] = {
        each.id: list(each.folded) if isinstance(each, LeadingIncident) else [] for each in incidents
    }
    for each in incidents:
        if each.folded_into in folded and each.id not in folded[each.folded_into]:
            folded[each.folded_into].append(each.id)
    return [
        IncidentRow(each, _cause(each), _place(each.cause), _step(each, caller), folded[each.id])
        for each in incidents
        if each.folded_into not in folded
    ]


def _cause(incident: Incident) -> str:
    cause = incident.cause
    if incident.kind != "job":  # its first sentence names the fault, and the rest its jobs
        return incident.summary.partition(". ")[0].rstrip(".")
    if cause and cause.kind != "unknown":
        return _CAUSES.get(cause.kind) or capitalised(cause.kind.replace("-", " "))
    if cause and cause.action == "none":
        return "A service may be waiting for a request"
    return _UNKNOWN.get(incident.verdict, "GPUs are stalled; cause unknown")


def _place(cause: Cause | None) -> str | None:
    if cause is None:
        return None
    file = cause.file and cause.file.rpartition("/")[2] + (f":{cause.line}" if cause.line else "")
    return " in ".join(filter(None, (file, cause.function and short_name(cause.function)))) or None


def _step(incident: Incident, caller: Caller) -> str | None:
    cause = incident.cause or cause_of("unknown", "investigate")
    slow = incident.verdict == "slow"
    steps = steps_for_a_slow_job(cause) if slow else next_steps(cause, incident.kind, incident.verdict)
    return steps[0] if incident.state == "open" else None

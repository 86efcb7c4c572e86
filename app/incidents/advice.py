"""An incident's next steps, for the person who reads them."""

from wavewatch.app.core.roles import Caller
from wavewatch.app.incidents.schemas import Incident
from wavewatch.diagnosis.advice import next_steps

_RESOLVED = "Do nothing: it is resolved."
_IGNORED = (
    "Make sure that the job waits on purpose, since its hangs are ignored.",
    "If it does not, an operator should stop ignoring it.",
)


def steps_for(caller: Caller, incident: Incident) -> list[str]:
    for_owner = caller.scope.limited or (not caller.may("operator") and caller.name == incident.user)
    steps = next_steps(incident.cause, incident.kind, incident.verdict, for_owner)
    if incident.state == "open":
        return steps
    if incident.resolution == "meant-to-wait":
        return list(_IGNORED)
    # The bug outlasts the job.
    ended_by_a_bug = (
        incident.resolution == "ended-while-stalled" and incident.cause and incident.cause.action == "fix-job"
    )
    return steps[:1] if ended_by_a_bug else [_RESOLVED]

"""An incident's next steps, for the person who reads them."""

from wavewatch.app.core.roles import Caller
from wavewatch.app.incidents.schemas import Incident
from wavewatch.diagnosis.advice import next_steps

_RESOLVED = "Do nothing: it is resolved."


def steps_for(caller: Caller, incident: Incident) -> list[str]:
    is_owner = caller.scope.limited or (not caller.may("operator") and caller.name == incident.user)
    return steps_of(incident, is_owner)


def steps_of(incident: Incident, for_owner: bool) -> list[str]:
    if incident.state != "open":
        return [_RESOLVED]
    return next_steps(incident.cause, incident.kind, incident.verdict, for_owner)

"""Ignores the workload of an incident for a while, and stops doing so."""

from contextlib import suppress

from pydantic import ValidationError
from sqlalchemy import Connection, select

from wavewatch.app.actions.triage import open_incident
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict, NotFound
from wavewatch.app.incidents import timeline
from wavewatch.app.incidents.records import IncidentRecord, find_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.judging.capture_requests import withdraw_automatic
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.app.rules.rule_set import is_unexpired, silence_of
from wavewatch.app.rules.schemas import Match, Silence
from wavewatch.app.rules.service import end_now, packed, store_silence
from wavewatch.app.rules.tables import silences
from wavewatch.diagnosis.wording import duration

IGNORE_S = 7 * 86_400


def ignore(context: Context, actor: str, incident_id: int, duration_s: float = IGNORE_S) -> Silence:
    now = context.now()
    with timeline.writing(context) as db:
        incident, reconciler = open_incident(db, incident_id), Reconciler(context, db)
        if incident.kind != "job" or incident.verdict in ("faulted", "slow"):
            raise Conflict("only a job that is stalled or idle, without a fault, can be ignored")
        comment = f"the workload of job {incident.job_name} is ignored; see incident {incident_id}"
        span = (now, now + duration_s)
        silence = store_silence(db, now, actor, "meant-to-wait", _match(incident), comment, span)
        reconciler.log(
            incident_id, "silenced", f"{actor} chose to ignore this workload for {duration(duration_s)}."
        )
        withdraw_automatic(db, incident_id, now, "the workload is ignored")
        reconciler.resolve(incident, "meant-to-wait")
    return silence


def stop_ignoring(context: Context, actor: str, incident_id: int) -> None:
    """A job that is still stalled gets a new incident, which counts from the start of the stall."""
    now = context.now()
    with timeline.writing(context) as db:
        found = _silences(db, now, incident_id)
        for silence in found:
            end_now(db, now, actor, silence.id)
        if found:
            timeline.log(db, incident_id, now, "unsilenced", f"{actor} stopped ignoring this workload.")


def ignored_by(context: Context, incident_id: int) -> Silence | None:
    """Only for an incident that the caller may see."""
    with context.database.read() as db:
        return next(iter(_silences(db, context.now(), incident_id)), None)


def _silences(db: Connection, now: float, incident_id: int) -> list[Silence]:
    c = silences.c
    for incident in find_incidents(db, incidents.c.id == incident_id):
        its = (c.kind == "meant-to-wait", c.source == "api", c.covers == packed(_match(incident)))
        query = select(silences).where(*its, is_unexpired(now)).order_by(c.ends_at.desc())
        return [silence_of(row, now) for row in db.execute(query)]
    raise NotFound(f"there is no incident {incident_id}")


def _match(incident: IncidentRecord) -> Match:
    with suppress(ValidationError):  # the node's word for the workload may be none that a match takes
        if incident.workload:
            return Match(workload=incident.workload)
    return Match(job_id=incident.job_id)

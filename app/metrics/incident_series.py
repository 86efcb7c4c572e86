"""The series of the open incidents."""

from collections import Counter

from wavewatch.app.core.context import Context
from wavewatch.app.core.listing import Window
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents.filters import OPEN
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.incidents.service import list_incidents
from wavewatch.app.metrics.exposition import Family, labels


def families(context: Context, scope: Scope) -> list[Family]:
    now, found = context.now(), _open_incidents(context, scope)
    counts = Counter({"warning": 0, "critical": 0})
    ids = {incident.id for incident in found}
    counts.update(incident.severity for incident in found if incident.folded_into not in ids)
    return [
        Family(
            "wavewatch_incidents_open",
            "Open incidents, without those that are folded into another.",
            [(labels({"severity": severity}), count) for severity, count in counts.items()],
        ),
        Family(
            "wavewatch_incidents_folded",
            "Open incidents that have another as their cause.",
            [("", len(found) - counts.total())],
        ),
        Family(
            "wavewatch_incident_duration_seconds",
            "How long the trouble of an open incident has lasted.",
            [(_named(incident), max(now - incident.since, 0)) for incident in found],
        ),
        Family(
            "wavewatch_incident_gpus",
            "GPUs that an open incident holds up.",
            [(_named(incident), incident.gpu_count) for incident in found],
        ),
    ]


def _open_incidents(context: Context, scope: Scope) -> list[Incident]:
    found: list[Incident] = []
    cursor = None
    while True:
        listing = list_incidents(context, scope, Window(1000, cursor), OPEN)
        found += listing.items
        if (cursor := listing.next) is None:
            return found


def _named(incident: Incident) -> str:
    names = ("kind", "verdict", "check", "severity", "job_name", "user", "node")
    origin = None if incident.origin == "native" else incident.origin
    return labels(
        {"incident": incident.id} | {name: getattr(incident, name) for name in names} | {"origin": origin}
    )

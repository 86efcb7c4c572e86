"""Incidents as a table."""

from collections.abc import Sequence

from wavewatch.cli.client.layout import Blocks, Columns, Part, coloured, on_terminal, text
from wavewatch.cli.client.records import Incident
from wavewatch.cli.client.text import age, shell_word
from wavewatch.diagnosis.labels import action_label, headline

_TITLES = ("ID", "STATE", "SUBJECT", "USER", "NODE", "CAUSE", "LINE", "ACTION", "FOR", "ORIGIN")
_OPTIONAL = ("ORIGIN", "ACTION", "USER", "NODE", "LINE", "FOR")


def incident_table(incidents: Sequence[Incident]) -> Blocks:
    table = Columns(_TITLES, [_row(each) for each in incidents], _OPTIONAL, worded="CAUSE")
    # A terminal may have no room for the origin's column.
    origins = sorted({each.origin for each in incidents} - {"native"}) if on_terminal() else []
    return [table, text((f"* {' or '.join(origins)} data", "magenta"))] if origins else [table]


def _row(incident: Incident) -> list[Part]:
    cause, star = incident.cause, ("*", "magenta") if incident.origin != "native" and on_terminal() else None
    file = cause.file.rpartition("/")[2] if cause and cause.file else None
    is_part = incident.state == "open" and incident.folded_into
    return [
        text(str(incident.id), star, gap=""),
        (f"part of {incident.folded_into}", "dim") if is_part else _state(incident),
        " ".join(_subject(incident)),
        incident.user,
        incident.node,
        headline(cause, incident.kind, incident.verdict),
        f"{file}:{cause.line}" if file and cause and cause.line else file,
        action_label(cause.action) if cause else None,
        age(incident.since, incident.resolved_at),
        None if incident.origin == "native" else incident.origin,
    ]


def _state(incident: Incident) -> Part:
    """As the badge in templates/incidents/parts.html."""
    if incident.state != "open":
        return "ignored" if incident.resolution == "meant-to-wait" else coloured(incident.state)
    if incident.acknowledged_by:
        return "acknowledged"
    if incident.paged_at:
        return coloured(incident.severity, "alerted")
    return "no alert" if incident.held else coloured("warning")


def _subject(incident: Incident) -> tuple[str, ...]:
    if incident.kind == "job" and incident.job_name:
        return "job", incident.job_name
    return ("node", incident.node) if incident.kind != "fleet" and incident.node else (incident.kind,)


def command_for(incident: Incident, others: Sequence[Incident]) -> str:
    """The command that explains it."""
    if incident.kind != "job" or incident.state != "open" or not incident.job_id:
        return f"wavewatch incident {incident.id}"
    is_shared = any(each.job_name == incident.job_name and each.job_id != incident.job_id for each in others)
    name = None if is_shared else shell_word(incident.job_name or "")
    return f"wavewatch job {name or f'--id {incident.job_id}'}"

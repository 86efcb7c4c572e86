"""The fleet at a glance, and its worst incidents."""

from typing import Any

from msgspec import Struct

from wavewatch.cli.client.api import Api
from wavewatch.cli.client.incident_table import command_for, incident_table
from wavewatch.cli.client.layout import Blocks, Part, coloured, facts, heading, origin_mark, text
from wavewatch.cli.client.records import Incident
from wavewatch.diagnosis.labels import state_label
from wavewatch.diagnosis.wording import count

_MOST_INCIDENTS = 25


class _Map(Struct):
    node_count: int
    gpu_count: int
    states: dict[str, int]
    origins: list[str]
    unread_nodes: int = 0
    matching_healths: dict[str, int] | None = None


class _Losses(Struct):
    gpus_held: int
    gpu_hours_lost_in_a_day: float


def fetch_status(api: Api) -> dict[str, Any]:
    fleet, losses = api.read(api.get("fleet/map"), _Map), api.read(api.get("fleet/losses"), _Losses)
    return {
        "server": api.url,
        "node_count": fleet.node_count,
        "gpu_count": fleet.gpu_count,
        "unread_node_count": fleet.unread_nodes,
        "origins": fleet.origins,
        "gpu_states": fleet.states,
        "gpu_healths": fleet.matching_healths,
        "gpus_held": losses.gpus_held,
        "gpu_hours_lost_in_a_day": losses.gpu_hours_lost_in_a_day,
        "incidents": api.items("incidents", state="open"),
    }


def status_blocks(api: Api, status: dict[str, Any], command_flags: str) -> Blocks:
    size = f"{count(status['node_count'], 'node')}, {count(status['gpu_count'], 'GPU')}"
    blocks: Blocks = [text((f"{api.url}:", "bold"), size, origin_mark(*status["origins"]))]
    if not status["node_count"]:
        return [
            *blocks,
            text("No node reports yet. The fleet page's \"Add a node\" has the agent's command."),
        ]
    lost = f"{status['gpu_hours_lost_in_a_day']:,.1f} GPU-hours in 24 h"
    lost += f"; hung jobs hold {count(status['gpus_held'], 'GPU')} now" if status["gpus_held"] else ""
    rows = [
        ("GPUs", _counts(status["gpu_states"])),
        ("Health", _counts(status["gpu_healths"])),
        ("Lost", lost),
    ]
    if unread := status["unread_node_count"]:
        rows.append(("Note", f"the server is still reading {count(unread, 'node')}"))
    blocks.append(facts(rows))
    everything = api.read(status["incidents"], list[Incident])
    ids = {each.id for each in everything}
    incidents = sorted((each for each in everything if each.folded_into not in ids), key=_urgency)
    if not incidents:
        return [*blocks, text(), text("No incident is open.")]
    blocks += heading(f"{count(len(incidents), 'open incident')}, the worst first")
    blocks += incident_table(incidents[:_MOST_INCIDENTS])
    if more := len(incidents[_MOST_INCIDENTS:]):
        blocks.append(text(f"and {more:,} more: wavewatch incidents{command_flags}"))
    example = next((each for each in incidents if each.kind == "job"), incidents[0])
    command = command_for(example, everything) + command_flags
    return [*blocks, text(), text("For a cause and what to do:", (command, "bold"))]


def _urgency(incident: Incident) -> tuple[bool | float, ...]:
    is_dealt_with = bool(incident.acknowledged_by)
    return is_dealt_with, incident.severity != "critical", incident.kind != "fleet", -incident.gpu_hours_lost


def _counts(numbers: dict[str, int] | None) -> Part:
    return text(
        *(coloured(word, f"{n:,} {state_label(word)}") for word, n in (numbers or {}).items() if n), gap=", "
    )

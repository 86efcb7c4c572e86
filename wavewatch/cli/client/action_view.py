"""The actions' settings, and the latest ones."""

from typing import Any

from wavewatch.cli.client.api import Api
from wavewatch.cli.client.layout import Blocks, Part, facts, heading, origin_mark, text
from wavewatch.cli.client.records import Action, ActionStatus
from wavewatch.cli.client.text import age
from wavewatch.diagnosis.labels import state_label


def fetch_actions(api: Api, limit: int) -> dict[str, Any]:
    return {**api.get("actions/status"), "actions": api.listing("actions", limit)["items"]}


def action_blocks(api: Api, answer: dict[str, Any]) -> Blocks:
    status = api.read(answer, ActionStatus)
    held = f"{len(status.drained_nodes)} of at most {status.most_drained}"
    stop = status.stopped_because and f"{status.stopped_because}. An admin lifts that at {api.url}/actions"
    summary = facts(
        [
            ("Stopped", (stop, "bold red") if stop else None),
            (
                "Drain",
                f"{status.settings.drain}; {status.allow_drain_count} of {status.node_count} nodes allow it",
            ),
            ("Restart", f"{status.settings.restart}; {status.allow_restart_count} allow it"),
            ("Drained", f"{held}: {', '.join(status.drained_nodes)}" if status.drained_nodes else held),
        ]
    )
    if not status.actions:
        return [summary, text("There has been no action.")]
    return [summary, *heading("Latest"), facts(map(_entry, status.actions))]


def _entry(action: Action) -> tuple[str, Part]:
    subject = f"job {action.job_name}" if action.job_name else f"node {action.node}"
    state = "dry run, held" if action.dry_run and action.state == "held" else state_label(action.state)
    return f"{age(action.created_at)} ago", text(
        (f"{action.kind} {subject}", "bold"),
        (f"[{state}]", "bold red" if state == "failed" else ""),
        origin_mark(action.origin),
        f"for incident {action.incident_id}" + (f": {action.detail}" if action.detail else ""),
    )

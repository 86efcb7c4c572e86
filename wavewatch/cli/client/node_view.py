"""One node: its health, its incidents and its GPUs."""

from collections import defaultdict
from typing import Any
from urllib.parse import quote

from msgspec import Struct, field

from wavewatch.cli.client.api import Api, ApiError
from wavewatch.cli.client.incident_table import incident_table
from wavewatch.cli.client.incident_view import Rows, verdict_facts
from wavewatch.cli.client.layout import Blocks, Columns, Part, coloured, facts, heading, origin_mark, text
from wavewatch.cli.client.lookup import full_incident
from wavewatch.cli.client.records import Incident, Process
from wavewatch.cli.client.text import age, clock
from wavewatch.diagnosis.wording import listing, size

_TITLES = ("GPU", "PCI ADDRESS", "MODEL", "STATE", "HEALTH", "BUSY", "MEMORY", "TEMP", "POWER", "JOB")
_OPTIONAL = ("MODEL", "POWER", "TEMP", "MEMORY", "BUSY")
_MOST_EXPLAINED = 3


class _Gpu(Struct):
    index: int
    pci_address: str
    model: str | None
    state: str
    gauges: dict[str, float | None] | None
    health: str = "unknown"


class _Reading(Struct):
    pci_address: str
    uses: tuple[Process, ...] = ()


class _Pulse(Struct):
    gpus: tuple[_Reading, ...] = ()
    processes: tuple[Process, ...] = ()


class _Inventory(Struct):
    versions: dict[str, str] = field(default_factory=dict)


class _Note(Struct):
    summary: str


class _Silence(Struct):
    comment: str
    ends_at: float
    created_by: str


class _Status(Struct):
    maintenance: dict[str, Any] | None
    retired_at: float | None


class _Node(Struct):
    name: str
    origin: str | None
    consent: str | None
    labels: dict[str, str]
    last_pulse_at: float | None
    stale: bool
    inventory: _Inventory | None
    pulse: _Pulse | None
    health: str = "unknown"
    notes: tuple[_Note, ...] = ()
    gpus: tuple[_Gpu, ...] = ()
    incidents: tuple[Incident, ...] = ()
    maintenance: _Silence | None = None
    retired_at: float | None = None


def fetch_node(api: Api, name: str) -> dict[str, Any]:
    """The API's node with its `gpus`, its open `incidents`, its `maintenance` and its `retired_at`."""
    if "/" in name or not name.strip("."):  # it would be another route
        raise ApiError(f"there is no node {name}")
    path = f"nodes/{quote(name, safe='', errors='replace')}"
    answer = api.get(path)
    api.read(answer, _Node)
    status, incidents = (
        api.read(api.get(f"{path}/maintenance"), _Status),
        api.items("incidents", state="open", node=name),
    )
    pairs = zip(api.read(incidents, list[Incident]), incidents, strict=True)
    # Its own faults come before those of the jobs that run on it.
    ordered = sorted(pairs, key=lambda pair: (pair[0].kind == "job", pair[0].severity != "critical"))
    incidents = [
        full_incident(api, each.id) if n < _MOST_EXPLAINED else raw for n, (each, raw) in enumerate(ordered)
    ]
    added = {"gpus": api.items("gpus", node=name), "incidents": incidents}
    return {**answer, **added, "maintenance": status.maintenance, "retired_at": status.retired_at}


def node_blocks(api: Api, answer: dict[str, Any]) -> Blocks:
    node = api.read(answer, _Node)
    blocks: Blocks = [text((f"Node {node.name}", "bold"), origin_mark(node.origin)), facts(_node_facts(node))]
    explained = [each for each in node.incidents if each.next_steps and not each.folded_into]
    for incident in explained:
        blocks += [text(), facts(verdict_facts(incident))]
    if others := [each for each in node.incidents if each not in explained]:
        blocks += [
            *heading("Other open incidents" if explained else "Open incidents"),
            *incident_table(others),
        ]
    if node.gpus:
        jobs = _jobs_by_gpu(node.pulse or _Pulse())
        rows = [[*_gpu_row(gpu, node.stale), jobs.get(gpu.pci_address)] for gpu in node.gpus]
        blocks += [text(), Columns(_TITLES, rows, _OPTIONAL)]
    return [*blocks, text(), text((f"{api.url}/nodes/{quote(node.name)}", "dim"))]


def _node_facts(node: _Node) -> Rows:
    pulse = f"{age(node.last_pulse_at)} ago" if node.last_pulse_at else "never"
    versions, maintenance = node.inventory.versions if node.inventory else {}, None
    if silence := node.maintenance:
        maintenance = f"until {clock(silence.ends_at)}, by {silence.created_by}: {silence.comment}"
    return [
        ("Health", text(coloured(node.health), None if node.incidents else "no open incident", gap=", ")),
        ("Last pulse", text(pulse, coloured("silent") if node.stale else None, gap=", ")),
        ("Retired", clock(node.retired_at) if node.retired_at else None),
        (
            "Maintenance",
            maintenance,
        ),
        ("Captures", node.consent),
        ("Versions", ", ".join(f"{name} {value}" for name, value in versions.items())),
        ("Labels", ", ".join(f"{name}={value}" for name, value in node.labels.items())),
        *(("Note", each.summary) for each in node.notes),
    ]


def _jobs_by_gpu(pulse: _Pulse) -> dict[str, str]:
    names = {each.pid: each.job_name or f"{each.program or 'pid'} {each.pid}" for each in pulse.processes}
    jobs: dict[str, set[str]] = defaultdict(set)
    for reading in pulse.gpus:
        jobs[reading.pci_address] |= {names.get(use.pid, f"pid {use.pid}") for use in reading.uses}
    return {address: listing(sorted(found), 2) for address, found in jobs.items() if found}


def _gpu_row(gpu: _Gpu, is_stale: bool) -> list[Part]:
    gauges = {} if is_stale else gpu.gauges or {}

    def gauge(name: str, unit: str) -> str | None:
        value = gauges.get(name)
        return None if value is None else size(value) if unit == "bytes" else f"{value:.0f}{unit}"

    return [
        *(str(gpu.index), gpu.pci_address, gpu.model, coloured(gpu.state), coloured(gpu.health)),
        *(gauge("utilization_percent", "%"), gauge("memory_used_bytes", "bytes")),
        *(gauge("temperature_celsius", " C"), gauge("power_watts", " W")),
    ]

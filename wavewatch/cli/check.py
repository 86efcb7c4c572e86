"""Judge this node's health, with no server. The exit status is 0 ok, 1 warning, 2 critical or 3 unknown."""

import os
import socket
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from wavewatch.cli.agent import add_hardware_options, add_scheduler_node_option
from wavewatch.cli.options import Options, UsageError, number
from wavewatch.cli.streams import say
from wavewatch.formats.text import escaped
from wavewatch.model.actions import MOST_DRAINED_PERCENT

if TYPE_CHECKING:
    from wavewatch.agents.node import Node
    from wavewatch.model.events import Event
    from wavewatch.model.health import NodeHealth

_STATUSES = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}
_DRAINED = 4
_COLOURS = {"ok": "green", "warning": "yellow", "critical": "red"}


def add_options(options: Options) -> None:
    options.switch("--json", "print JSON")
    options.value("--root", "DIR", "a saved tree that stands for /", Path("/"), Path)
    add_hardware_options(options)
    options.switch("--drain", "drain this node in Slurm if a fault needs that; the exit status is then 4")
    options.switch("--resume", "resume it if --drain has drained it, and it is healthy again")
    about = "the share of Slurm's nodes that wavewatch may hold drained"
    options.value("--most-drained", "PERCENT", about, MOST_DRAINED_PERCENT, number(0, 100))
    add_scheduler_node_option(options)
    options.data()


def run(arguments: Namespace) -> int:
    from wavewatch.agents.backends import contract
    from wavewatch.agents.local import local_node
    from wavewatch.cli.output import print_json
    from wavewatch.diagnosis.health import judge_node
    from wavewatch.model.events import EVENT_LIFE_S

    if not arguments.root.is_dir():
        raise UsageError(f"--root {arguments.root} is no folder")
    root = arguments.root.resolve()
    is_live, acts = root == Path("/"), arguments.drain or arguments.resume
    if acts and not is_live:
        raise UsageError("a saved tree acts on nothing real, so --root takes no --drain and no --resume")
    backends = () if arguments.backend == "auto" else (arguments.backend,)
    node = local_node(contract.Options(root=root), backends, arguments.gpus)
    pulse, now = node.pulse(time.monotonic(), 10), time.time()
    # As on the server, an event counts only for a while. A saved tree is judged as of its own time.
    events = [
        each
        for each in node.take_events()
        if not is_live or each.at is None or now - each.at < EVENT_LIFE_S.get(each.severity, 0)
    ]
    name = socket.gethostname() if is_live else escaped(root.name)
    health = judge_node(name, node.hardware.inventory, pulse, events)
    if arguments.json:
        print_json(health)
    else:
        _print(health)
    if acts and _act(arguments, node, health, events):
        return _DRAINED
    return _STATUSES[health.health]


def _act(arguments: Namespace, node: "Node", health: "NodeHealth", events: "list[Event]") -> bool:
    """Whether the node has a fault, and is out of service."""
    from wavewatch.agents.schedulers import slurm
    from wavewatch.agents.schedulers.contract import SchedulerError
    from wavewatch.agents.schedulers.health_check import HealthCheck

    name = arguments.scheduler_node or os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    try:
        check = HealthCheck(slurm.connect(name), node, arguments.data, arguments.most_drained)
        is_out, sentence = check.drain(health, events) if arguments.drain else (False, None)
        sentence = sentence or (check.resume(health) if arguments.resume else None)
    except SchedulerError as error:
        raise UsageError(str(error)) from error
    if sentence:
        say(f"wavewatch: {sentence}")
    return is_out


def _print(health: "NodeHealth") -> None:
    from rich.tree import Tree

    from wavewatch.cli.output import line, show
    from wavewatch.diagnosis.labels import action_label

    def mark(word: str) -> tuple[str, str]:
        return word, f"bold {_COLOURS.get(word, 'default')}"

    origin = None if health.origin == "native" else (f"({health.origin})", "magenta")
    root = Tree(line((health.health.upper(), mark(health.health)[1]), health.summary, origin))
    for finding in health.findings:
        action = (f"what to do: {action_label(finding.cause.action)}", "dim")
        branch = root.add(line(mark(finding.severity), finding.check, finding.summary, action))
        for text in finding.evidence:
            branch.add(line((text, "dim")))
    for gpu in health.gpus:
        root.add(line(f"GPU {gpu.index}", gpu.model, gpu.pci_address, mark(gpu.health)))
    show(root)

"""Watch this node's GPUs, and push what they do to a server."""

import signal
import socket
import threading
from argparse import SUPPRESS, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from wavewatch.cli.options import Options, UsageError, number, seconds

if TYPE_CHECKING:
    from wavewatch.agents.schedulers.runner import ActionRunner
    from wavewatch.model.probes import ProbeConsent

VENDORS = ("nvidia", "amd", "intel")


def add_options(options: Options) -> None:
    options.value("--server", "URL", "the server's address")
    options.value("--token", "TOKEN", "a token of the role agent")
    add_trust_option(options)
    options.parser.add_argument("--own-server-cert", type=Path, help=SUPPRESS)  # passed by `up`
    options.data()
    add_node_options(options)


def add_trust_option(options: Options) -> None:
    options.value(
        "--ca-file", "FILE", "who signed the server's certificate, if the system does not know", kind=Path
    )


def add_node_options(options: Options, backend: str | None = "auto") -> None:
    options.value("--node", "NAME", "this node's name in the fleet", socket.gethostname())
    options.listed("--label", "KEY=VALUE", "a label for this node")
    options.choice(
        "--capture", ("never", "on-request", "auto"), "when a debugger may attach to a job", "on-request"
    )
    about = "when a job's stacks may be read, which pauses nothing; auto, but never with --capture never"
    options.choice("--probe", ("never", "on-request", "auto"), about)
    options.listed("--exempt", "PATTERN", "a program, user or job name that is never captured automatically")
    about = "a folder, as jobs see it, from which a capture may send the source lines around its waves"
    options.listed("--send-source", "FOLDER", about)
    options.listed("--actions", "drain|restart", "what the server may ask this node's scheduler for")
    options.choice("--scheduler", ("slurm", "kubernetes"), "the scheduler that --actions go to")
    add_scheduler_node_option(options)
    options.value("--interval", "SECONDS", "the time between pulses", 10, number(0.1, 3600))
    add_hardware_options(options, ("simulated",), backend)
    add_capture_options(options)
    options.value("--nodes", "N", "how many nodes --backend simulated runs", kind=number(1, 20_000, int))
    options.value("--scenario", "NAME", "what happens to the simulated nodes' job, such as missed-barrier")
    add_seed_option(options)


def add_scheduler_node_option(options: Options) -> None:
    options.value("--scheduler-node", "NAME", "this node's name in the scheduler, if that differs")


def add_hardware_options(options: Options, more: tuple[str, ...] = (), backend: str | None = "auto") -> None:
    options.choice("--backend", ("auto", *VENDORS, *more), "which GPUs to read", backend)
    options.listed("--gpus", "GPU", "watch only these, by index, PCI address or UUID")


def add_seed_option(options: Options) -> None:
    options.value("--seed", "N", "picks the simulated jobs and their culprits", kind=number(0, 999_999, int))


def add_capture_options(options: Options) -> None:
    options.value("--debugger", "PATH", "cuda-gdb or rocgdb, if it is not found")
    options.value("--capture-gap", "SECONDS", "the time between a capture's two snapshots", 2, seconds)
    options.value(
        "--capture-deadline", "SECONDS", "the longest that a capture may take", 120, number(1, 3600)
    )


def check_node_options(arguments: Namespace) -> None:
    from wavewatch.model.messages import MOST_LABELS

    if bad := [label for label in arguments.label if "=" not in label]:
        raise UsageError(f"--label {bad[0]} is not of the form KEY=VALUE")
    if len(arguments.label) > MOST_LABELS:
        raise UsageError(f"a node has at most {MOST_LABELS} labels")
    if bad := [each for each in arguments.send_source if not each.startswith("/") or ".." in each.split("/")]:
        raise UsageError(f"--send-source {bad[0]}: give a folder's full path, such as /home/*/kernels")
    if bad := [each for each in arguments.actions if each not in ("drain", "restart")]:
        raise UsageError(f"--actions {bad[0]}: the actions are drain and restart")
    if arguments.actions and not arguments.scheduler:
        raise UsageError("--actions needs --scheduler slurm or --scheduler kubernetes")
    if arguments.actions and arguments.backend == "simulated":
        raise UsageError("simulated nodes act on nothing real, so --backend simulated takes no --actions")
    given = [name for name in ("nodes", "scenario", "seed") if getattr(arguments, name) is not None]
    if given and arguments.backend != "simulated":
        raise UsageError(f"--{given[0]} needs --backend simulated")


def run(arguments: Namespace) -> int:
    if not arguments.server or not arguments.token:
        raise UsageError("the agent needs --server URL and --token TOKEN")
    check_node_options(arguments)
    from wavewatch.cli import tls  # other commands import this module, and need no ssl

    if arguments.own_server_cert:
        tls.trust_own_server(arguments.own_server_cert)
    elif arguments.ca_file:
        tls.trust_authority(arguments.ca_file, arguments.server)
    labels = dict(label.split("=", 1) for label in arguments.label)
    if arguments.backend == "simulated":
        from wavewatch.cli.simulation import simulate

        simulate(arguments, labels, _stop_on_signals())
    else:
        _watch(arguments, labels)
    return 0


def credential_file(arguments: Namespace) -> Path:
    return Path(arguments.data, "agent", "credential")


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: stop.set())
    return stop


def probe_consent(probe: "ProbeConsent | None", capture: str) -> "ProbeConsent":
    """A node that has refused debuggers has not agreed to send stacks either."""
    return probe or ("never" if capture == "never" else "auto")


def _action_runner(arguments: Namespace) -> "ActionRunner | None":
    from wavewatch.agents.schedulers.contract import SchedulerError, connect
    from wavewatch.agents.schedulers.runner import ActionRunner
    from wavewatch.model.actions import ActionConsent

    if not arguments.actions:
        return None
    try:
        scheduler = connect(arguments.scheduler, arguments.scheduler_node or arguments.node)
    except SchedulerError as error:
        raise UsageError(f"--actions: {error}") from error
    allowed = tuple(sorted(set(arguments.actions)))
    return ActionRunner(ActionConsent(scheduler=arguments.scheduler, allowed=allowed), scheduler)


def _watch(arguments: Namespace, labels: dict[str, str]) -> None:
    import logging

    from wavewatch.agents.backends import contract
    from wavewatch.agents.capture.consent import Policy
    from wavewatch.agents.capture.runner import CaptureRunner
    from wavewatch.agents.local import local_node
    from wavewatch.agents.loop import Agent
    from wavewatch.agents.probe.runner import ProbeRunner
    from wavewatch.agents.sender import Sender
    from wavewatch.agents.spool import Spool
    from wavewatch.agents.uplink import Uplink
    from wavewatch.heap import keep_one_heap
    from wavewatch.private_files import make_folder_private

    keep_one_heap()
    folder, actions = arguments.data / "agent", _action_runner(arguments)
    try:
        make_folder_private(folder)
        spool = Spool(folder / "spool")
        uplink = Uplink(arguments.server, arguments.token, arguments.node, credential_file(arguments))
    except (OSError, ValueError) as error:
        raise UsageError(str(error)) from error
    backends = () if arguments.backend == "auto" else (arguments.backend,)
    node = local_node(contract.Options(debugger=arguments.debugger), backends, arguments.gpus, state=folder)
    plan = contract.CapturePlan(
        gap_s=arguments.capture_gap,
        deadline_s=arguments.capture_deadline,
        debugger=arguments.debugger,
        source_folders=tuple(arguments.send_source),
    )
    capture_runner = CaptureRunner(Policy(consent=arguments.capture, exempt=tuple(arguments.exempt)), plan)
    probes = ProbeRunner(probe_consent(arguments.probe, arguments.capture))
    stop = _stop_on_signals()
    found = len(node.hardware.inventory.gpus)
    advice = "" if found else " `wavewatch inspect` says why there are none."
    logging.info("Node %s has %d GPUs; capture: %s.%s", arguments.node, found, arguments.capture, advice)
    sender = Sender(uplink, spool)
    Agent(node, sender, capture_runner, arguments.interval, labels, probes=probes, actions=actions).run(stop)

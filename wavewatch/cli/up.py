"""Run a server, and an agent for this machine's GPUs. With no GPU, run the demo."""

import json
import os
import signal
import subprocess
import sys
import threading
from argparse import Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from wavewatch.agents.children import without_settings
from wavewatch.cli import agent, demo, server
from wavewatch.cli.options import Options
from wavewatch.cli.streams import say

if TYPE_CHECKING:
    from wavewatch.app.core.context import Context

_WAVEWATCH = (sys.executable, "-P", "-m", "wavewatch")
_ENROLMENT_S = 3600
_LOOK_FOR_GPUS_S = 20
_STOP_TOGETHER_S = 6  # a service manager signals both processes, and the server takes longer to end
_STOP_S = 10
_PR_SET_PDEATHSIG = 1
_PASSED_ON = (
    "data",
    "node",
    "capture",
    "probe",
    "scheduler",
    "scheduler_node",
    "interval",
    "backend",
    "debugger",
    "capture_gap",
    "capture_deadline",
)
_SIMULATION = ("nodes", "scenario", "seed")


def add_options(options: Options) -> None:
    server.add_options(options)
    agent.add_node_options(options, backend=None)


def run(arguments: Namespace) -> int:
    agent.check_node_options(arguments)
    server.check_tls(arguments)
    if not (arguments.backend or arguments.debugger or arguments.gpus) and (reasons := _why_no_gpu()):
        say("This machine shows no GPU, so the demo runs, with a simulated fleet and a database of its own.")
        for reason in reasons:
            say(f"  {reason}")
        say("The demo notifies nobody. For a server that real nodes report to, run `wavewatch server`.")
        return demo.run(arguments)
    return _serve_with_agent(arguments)


def _why_no_gpu() -> list[str]:
    """Empty if there is a GPU, or may be one. A child process checks, since loading a driver can hang."""
    command = [*_WAVEWATCH, "inspect", "--json"]
    child = subprocess.Popen(
        command, env=without_settings(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    try:
        seen = json.loads(child.communicate(timeout=_LOOK_FOR_GPUS_S)[0])
    except (subprocess.TimeoutExpired, ValueError):
        return []
    finally:
        child.kill()  # and no wait: a process that hangs in a driver does not end
    backends = [each for each in seen["capabilities"] if each["name"] in agent.VENDORS]
    if seen["gpus"] or any(each["available"] for each in backends):
        return []
    return [f"{each['name']}: {each['detail']}. {each['remedy'] or ''}".strip() for each in backends]


def _serve_with_agent(arguments: Namespace) -> int:
    from wavewatch.app.accounts.tokens import issue

    context, listener = server.prepare(arguments)
    _free_own_name(context, url := server.own_url(arguments, listener), arguments)
    token = issue(context, "command line", "agent", "wavewatch up", _ENROLMENT_S).token
    # A process of its own, so that a hung driver cannot block the server.
    child = _start_agent(arguments, url, token)
    stopping, died = threading.Event(), threading.Event()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # until the server takes the signal over
    threading.Thread(target=_end_with, args=(child, stopping, died), daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            server.serve(context, listener)
    finally:
        stopping.set()
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_S)  # one that is in a capture ends by itself, once it has detached
    return int(died.is_set())


def _free_own_name(context: "Context", url: str, arguments: Namespace) -> None:
    """At a new address, the agent does not use its saved credential, and would wait to enrol again."""
    from wavewatch.agents.uplink import saved_credential
    from wavewatch.app.access.service import identify
    from wavewatch.app.accounts.tokens import revoke
    from wavewatch.app.core.errors import Problem

    with suppress(OSError, Problem):
        saved_for, credential = saved_credential(agent.credential_file(arguments))
        node = identify(context, credential, ("node",))
        if saved_for != url and node.name == arguments.node and arguments.backend != "simulated":
            revoke(context, "command line", node.token_id)


def _start_agent(arguments: Namespace, url: str, token: str) -> "subprocess.Popen[bytes]":
    import ctypes

    command = [*_WAVEWATCH, "agent", f"--server={url}"]
    values = [(name, getattr(arguments, name)) for name in (*_PASSED_ON, *_SIMULATION)]
    values += [
        (name, item)
        for name in ("label", "exempt", "send_source", "gpus", "actions")
        for item in getattr(arguments, name)
    ]
    values += [("own_server_cert", arguments.tls_cert)]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in values if value is not None]
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def end_with_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
        if os.getppid() != parent:
            os._exit(0)

    # In a session of its own, it gets no Ctrl-C: the server ends first, and then ends it.
    return subprocess.Popen(
        command,
        env=os.environ | {"WAVEWATCH_TOKEN": token, "WAVEWATCH_CA_FILE": ""},
        stdin=subprocess.DEVNULL,
        preexec_fn=end_with_parent,
        start_new_session=True,
    )


def _end_with(child: "subprocess.Popen[bytes]", stopping: threading.Event, died: threading.Event) -> None:
    status = child.wait()
    if not stopping.wait(0 if status else _STOP_TOGETHER_S):
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        say(f"wavewatch: the agent {how}. Nothing watches this machine's GPUs, so the server ends too.")
        died.set()
        os.kill(os.getpid(), signal.SIGTERM)

"""Run a server, and an agent for this machine's GPUs."""

import os
import subprocess
import sys
from argparse import Namespace

from wavewatch.cli import agent, server
from wavewatch.cli.options import Options

_ENROLMENT_S = 3600
_PASSED_ON = ("data", "node", "capture", "interval", "backend", "debugger", "capture_gap", "capture_deadline")


def add_options(options: Options) -> None:
    server.add_options(options)
    agent.add_node_options(options)


def run(arguments: Namespace) -> int:
    from wavewatch.app.access.service import create_token
    from wavewatch.app.core.serving import local_url

    context, listener = server.prepare(arguments)
    with context.database.write() as db:
        token = create_token(db, context.now(), "agent", "wavewatch up", life_s=_ENROLMENT_S)
    # A process of its own, so that a hung driver cannot take the server with it.
    child = _start_agent(arguments, local_url(listener), token)
    try:
        return server.serve(context, listener)
    finally:
        child.terminate()
        child.wait()


def _start_agent(arguments: Namespace, url: str, token: str) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", "wavewatch", "agent", f"--server={url}"]
    values = [(name, getattr(arguments, name)) for name in _PASSED_ON]
    values += [(name, item) for name in ("label", "exempt", "gpus") for item in getattr(arguments, name)]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in values if value is not None]
    return subprocess.Popen(command, env=os.environ | {"WAVEWATCH_TOKEN": token}, stdin=subprocess.DEVNULL)

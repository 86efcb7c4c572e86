"""Judge saved files, or live processes, with no server."""

import gc
import os
import stat
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from wavewatch.cli.agent import add_capture_options, add_trust_option
from wavewatch.cli.options import Options, UsageError, number
from wavewatch.cli.streams import say

if TYPE_CHECKING:
    from wavewatch.model.findings import Findings


def add_options(options: Options) -> None:
    about = "files, folders or archives, judged as one case, and a kernel's source file; - is standard input"
    options.parser.add_argument("files", metavar="FILE", nargs="*", type=Path, help=about)
    options.value("--pid", "N", "attach to this process, which pauses it", kind=number(1, 2**31, int))
    about = "judge these live ranks from their stacks and threads, which pauses nothing"
    options.parser.add_argument("--probe", metavar="PID", nargs="+", type=number(1, 2**31, int), help=about)
    options.switch("--json", "print JSON")
    options.listed("--collective", "PATTERN", "one more kernel name that waits for a peer by design")
    options.value("--server", "URL", "also store the result on this server")
    options.value("--token", "TOKEN", "an operator's token for that server, unless `login` has saved one")
    options.parser.add_argument("--name", metavar="TEXT", help="a name for it there")
    for what in ("job", "incident"):
        options.parser.add_argument(
            f"--{what}-id",
            metavar="N",
            type=number(1, 2**63 - 1, int),
            help=f"attach it to this {what} there",
        )
    add_trust_option(options)
    add_capture_options(options)


def run(arguments: Namespace) -> int:
    from wavewatch.cli.output import print_json
    from wavewatch.diagnosis.collectives import COLLECTIVES
    from wavewatch.diagnosis.findings import diagnose

    if not (arguments.files or arguments.pid or arguments.probe) and _input_is_redirected():
        arguments.files = [Path("-")]
    if sum(map(bool, (arguments.files, arguments.pid, arguments.probe))) != 1:
        raise UsageError("diagnose needs either files or --pid N or --probe PID...")
    if arguments.probe:
        return _probe(arguments)
    if not arguments.server and (arguments.name or arguments.job_id or arguments.incident_id):
        raise UsageError("--name, --job-id and --incident-id need --server")
    if arguments.server and not arguments.token:
        from wavewatch.cli.client.connection import chosen_login

        login = chosen_login(arguments)
        arguments.server, arguments.token, arguments.ca_file = login.server, login.token, login.ca_path
    if arguments.server and arguments.ca_file:
        from wavewatch.cli.tls import trust_authority

        trust_authority(arguments.ca_file, arguments.server)
    gc.disable()  # a large dump makes a million objects, and none of them is garbage
    findings, counters_busy = _capture(arguments) if arguments.pid else (_load(arguments.files), False)
    diagnosis = diagnose(findings, (*COLLECTIVES, *arguments.collective), counters_busy)
    if arguments.json:
        print_json(diagnosis)
    else:
        from wavewatch.cli.diagnosis_tree import print_diagnosis

        print_diagnosis(diagnosis, findings)
    if arguments.server:
        _store(findings, counters_busy, arguments)
    refused = [each for each in diagnosis.unread if each.named]
    for each in refused:
        say(f"wavewatch: {each.file}: {each.reason}")
    return 2 if refused else 0


def _input_is_redirected() -> bool:
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _probe(arguments: Namespace) -> int:
    from wavewatch.agents.context import Unavailable
    from wavewatch.agents.probe.once import diagnose_now
    from wavewatch.agents.probe.reading import GAP_S
    from wavewatch.cli.diagnosis_tree import print_diagnosis
    from wavewatch.cli.output import print_json
    from wavewatch.model.findings import Findings

    try:
        diagnosis = diagnose_now(arguments.probe, GAP_S)
    except Unavailable as error:
        raise UsageError(f"the probe failed: {error}") from error
    if arguments.json:
        print_json(diagnosis)
    else:
        print_diagnosis(diagnosis, Findings())
    return 0


def _load(paths: list[Path]) -> "Findings":
    from wavewatch.formats.errors import FormatError
    from wavewatch.loading.files import load

    try:
        names = ["standard input" if path == Path("-") else str(path) for path in paths]
        return load([Path("/dev/stdin") if path == Path("-") else path for path in paths], names)
    except FormatError as error:
        raise UsageError(str(error)) from error


def _capture(arguments: Namespace) -> "tuple[Findings, bool]":
    from wavewatch.agents.backends.contract import CaptureFailed, CapturePlan
    from wavewatch.agents.capture.once import capture_now
    from wavewatch.formats.packing import unpack

    plan = CapturePlan(
        gap_s=arguments.capture_gap, deadline_s=arguments.capture_deadline, debugger=arguments.debugger
    )
    try:
        packed, counters_busy = capture_now(arguments.pid, plan)
    except CaptureFailed as error:
        raise UsageError(f"the capture of pid {arguments.pid} failed: {error}") from error
    return unpack(packed), counters_busy


def _store(findings: "Findings", counters_busy: bool, arguments: Namespace) -> None:
    import time
    from urllib.parse import urlencode

    import msgspec

    from wavewatch.agents.uplink import Connection, Rejected, Unreachable
    from wavewatch.formats.packing import pack
    from wavewatch.model.messages import CaptureMessage

    message = CaptureMessage(
        id=os.urandom(12).hex(), at=time.time(), boot="", findings=pack(findings), counters_busy=counters_busy
    )
    server, token = arguments.server, arguments.token
    given = {"name": arguments.name, "job_id": arguments.job_id, "incident_id": arguments.incident_id}
    query = urlencode({name: value for name, value in given.items() if value is not None})
    try:
        answer = Connection(server, timeout_s=120).call(
            f"/api/v1/captures?{query}".removesuffix("?"), token, msgspec.json.encode(message)
        )
        capture_id = msgspec.json.decode(answer)["id"]
    except (Unreachable, Rejected, ValueError, KeyError, msgspec.MsgspecError) as error:
        raise UsageError(f"the result was not stored: {error}") from error
    say(f"Stored at {server.rstrip('/')}/captures/{capture_id}")

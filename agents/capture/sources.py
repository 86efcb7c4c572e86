"""Adds to a capture the source lines that the node allows to be sent. The debugger has detached by then."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import msgspec

from wavewatch.agents.backends.contract import CaptureFailed
from wavewatch.agents.capture.helpers import start_helper
from wavewatch.agents.capture.job import Job
from wavewatch.agents.capture.source_reader import Answer, Arguments, refusal
from wavewatch.agents.children import kill_session
from wavewatch.formats.errors import FormatError
from wavewatch.formats.source_code import MOST_FILES, Wanted, excerpt, wanted_lines
from wavewatch.model.findings import Findings
from wavewatch.model.processes import Process
from wavewatch.model.sources import LARGEST_SOURCE, SOURCE_SUFFIXES, SourceFile

DEADLINE_S = 5.0
_LONGEST_PATH = 4096
_MOST_REFUSALS = 32


def with_sources(findings: Findings, process: Process, folders: Sequence[str]) -> Findings:
    """Whatever goes wrong ends as a file's `problem`, and in bounded time."""
    if not folders:
        return findings
    wanted = {path: each for path, each in wanted_lines(findings.series).items() if len(path) < _LONGEST_PATH}
    refusals = {path: refusal(path, list(folders), list(SOURCE_SUFFIXES)) for path in wanted}
    paths = [path for path, why in refusals.items() if why is None][:MOST_FILES]
    try:
        answers = _read(process, paths, folders) if paths else []
    except (CaptureFailed, OSError, msgspec.MsgspecError) as error:
        answers = [Answer(problem=str(error)) for _ in paths]
    read = [_source(path, each, wanted[path], process) for path, each in zip(paths, answers, strict=True)]
    refused = [SourceFile(file=path, problem=why) for path, why in refusals.items() if why]
    return replace(findings, source_files=(*read, *refused[:_MOST_REFUSALS]))


def _read(process: Process, paths: list[str], folders: Sequence[str]) -> list[Answer]:
    with closing(Job(process)) as job:
        rights = job.rights()
        if os.geteuid() not in (0, rights["uid"]):
            raise CaptureFailed("the agent is neither root nor the job's user")
        rights["capabilities"] = 0
        rights["namespaces"] = [each for each in rights["namespaces"] if each in ("user", "mnt")]
        arguments = Arguments(
            proc=job.handle,
            rights=rights,
            paths=paths,
            folders=list(folders),
            suffixes=list(SOURCE_SUFFIXES),
            largest=LARGEST_SOURCE,
            deadline_s=2 * DEADLINE_S,
        )
        # It shares no pipe with the agent, which would otherwise wait for one that hangs in a file system.
        nothing = subprocess.DEVNULL
        helper = start_helper(
            "source_reader", arguments, [job.handle], stdin=nothing, stdout=subprocess.PIPE, stderr=nothing
        )
    try:
        return msgspec.json.decode(helper.communicate(timeout=DEADLINE_S)[0], type=list[Answer])
    except subprocess.TimeoutExpired:
        kill_session(helper, wait_s=1)
        raise CaptureFailed(f"its file system did not answer within {DEADLINE_S:g} s") from None


def _source(path: str, answer: Answer, wanted: Wanted, process: Process) -> SourceFile:
    if "problem" in answer:
        return SourceFile(file=path, problem=answer["problem"][:300])
    try:
        source = excerpt(path, bytes.fromhex(answer["content"]), wanted, supplied=False)
    except FormatError as error:
        return SourceFile(file=path, problem=str(error))
    age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - (process.start_ticks or 0) / os.sysconf("SC_CLK_TCK")
    if source.mismatch is None and answer["changed_at"] > time.time() - age_s:
        return replace(source, mismatch="it was changed after the process started")
    return source

"""Xe's device coredump: the driver's record of the first queue that hung."""

import re
from dataclasses import replace
from typing import NamedTuple

from wavewatch.formats.errors import FormatError
from wavewatch.formats.intel import guc_info
from wavewatch.formats.intel.names import WAVES_UNSEEN, architecture, model_name
from wavewatch.formats.intel.queue_blocks import assemble, fields, number
from wavewatch.model.common import Severity
from wavewatch.model.events import Event
from wavewatch.model.queues import STATE_DUMPED, Queue
from wavewatch.model.waves import Device, Look

LAST_HEADING = "**** VM state ****"  # what follows is the job's memory

# Blobs can hold any of these characters, but no space.
_TITLE = re.compile(r"^[> \t]{0,40}\*{4} Xe Device Coredump \*{4}[ \t]*$", re.MULTILINE)
_MODULE = re.compile(r"^[> \t]{0,40}module: xe[ \t]*$", re.MULTILINE)
_GT_HEADING = re.compile(r"\*{4} GT #(\d{1,3}) \*{4}")
_OWNER = re.compile(r"(.*?)(?: \[(-?\d{1,9})\])?")
_SECONDS = re.compile(r"\d{1,10}\.\d+")
_BLOB = re.compile(r"\]\.length: (0x[0-9a-f]{1,16})\s[^!]{0,200}?\]\.data: ?")
_MOST_DUMPS = 100
_QUOTED = ("Reason", "kernel", "Process", "PCI ID", "GuC firmware", "GuC version")
_LAST_COMMANDS = {0x0E: "a wait for a semaphore", 0x7A: "a pipe control"}  # by the header's top byte
_ACTION = (
    "Restart the job, and save the dump: the driver deletes it after an hour. "
    "If other jobs hang on this GPU too, update its kernel and GuC firmware."
)


class Coredump(NamedTuple):
    look: Look
    event: Event


def is_coredump(text: str) -> bool:
    return bool(_TITLE.search(text) or _MODULE.search(text))


def parse(text: str, pci_address: str | None = None) -> list[Coredump]:
    """Each dump of the text. No blob and no register value is kept."""
    parts = _TITLE.split(text, _MOST_DUMPS + 1)[1:] or [text]
    if len(parts) > _MOST_DUMPS:
        raise FormatError(f"it holds more than {_MOST_DUMPS} coredumps: give them in separate files")
    return [_dump(part, pci_address) for part in parts]


def _dump(text: str, pci_address: str | None) -> Coredump:
    *lines, unended = fields(text)
    keys = [key for key, _ in (*lines, unended)]
    if unended[1].endswith(("]", ")")):  # any other line with no line feed may have lost digits
        lines.append(unended)
    header = dict(reversed(lines))  # the first of each key
    gt = next((f"GT {found[1]}" for key in keys if (found := _GT_HEADING.fullmatch(key))), None)
    program, pid = _owner(header.get("Process", ""))
    blocks = [block for listing in guc_info.listings(text) for block in listing.blocks]
    queues, groups = assemble(blocks[:1], gt)
    queues = tuple(_dumped(queue, pid) for queue in queues)
    groups = tuple(replace(group, queues=(_dumped(group.queues[0], pid),)) for group in groups)
    queue = next(iter((*queues, *(group.queues[0] for group in groups))), None)
    closing = queue is not None and "killed" in queue.states and "wedged" not in queue.states
    what = _what_happened(header.get("Reason", ""), queue, closing) + _whose(header, program, pid)
    event = Event(
        kind="coredump",
        severity="info" if closing else _severity(header, queue),
        vendor="intel",
        pci_address=pci_address,
        pid=pid,
        program=program,
        meaning=what[0].upper() + what[1:] + _last_command(lines),
        action=None if closing else _ACTION,
        at=_seconds(header.get("Snapshot time")),
        uptime_s=_seconds(header.get("Uptime")),
        lines=tuple(f"{key}: {header[key]}" for key in _QUOTED if key in header),
    )
    device = Device(
        name=model_name(number(header.get("PCI ID"))),
        architecture=architecture(number(header.get("IP ver"))),
        pci_address=pci_address,
        exceptions=() if closing else (what,),
    )
    look = Look(
        vendor="intel",
        # Two dumps are two hangs, and never two looks at one.
        process=f"{header.get('Process')} at {event.at}: {header.get('Reason')}",
        taken_at=event.at,
        devices=(device,),
        queues=queues,
        queue_groups=groups,
        waves_unseen=WAVES_UNSEEN,
        cut=_is_cut(text, keys),
    )
    return Coredump(look, event)


def _severity(header: dict[str, str], queue: Queue | None) -> Severity:
    """A job's own hang leaves the GPU usable. One of the driver or its firmware may not."""
    of_the_gpu = (
        header.get("Process", "").startswith("no process")
        or header.get("Reason", "").startswith(("Schedule disable", "CTB is dead"))
        or (queue is not None and (queue.kernel_owned or "wedged" in queue.states))
    )
    return "critical" if of_the_gpu else "warning"


def _dumped(queue: Queue, pid: int | None) -> Queue:
    return replace(queue, pid=pid, states=(*queue.states, STATE_DUMPED))


def _owner(value: str) -> tuple[str | None, int | None]:
    found = _OWNER.fullmatch(value)
    if found is None or found[1] in ("", "no process"):
        return None, None
    return found[1], int(found[2]) if found[2] and int(found[2]) > 0 else None


def _what_happened(reason: str, queue: Queue | None, closing: bool) -> str:
    named = re.search(r"guc_id=(\d+)", reason)
    name = f"queue {named[1]}" if named else "a queue"
    if queue is not None:
        name = f"{queue.kind} queue {queue.id}" + (f" on {queue.device}" if queue.device else "")
    if closing:
        return f"the driver wrote a coredump while it closed {name}"
    if reason.startswith("Schedule disable"):
        return f"the GuC firmware did not answer a request to stop {name}"
    job = f"job {queue.started_seqno}" if queue is not None and queue.started else "a job"
    if queue is not None and queue.pending and not queue.started:
        job = "a job that never started"
    # The reason says "Timedout" after a fault or an engine reset too.
    if queue is not None and "reset" in queue.states:
        return f"an engine reset ended {job} of {name}"
    if reason.startswith("Timedout"):
        return f"the driver timed out {job} of {name}"
    if reason and not reason.startswith("LR job cleanup"):
        return f"the driver wrote a coredump ({reason})" + (f" for {name}" if queue else "")
    return f"the driver gave up on {job} of {name}"


def _whose(header: dict[str, str], program: str | None, pid: int | None) -> str:
    if program is None:
        return ", which is the driver's own" if header.get("Process", "").startswith("no process") else ""
    return f", which belongs to {program}" + (f" (pid {pid})" if pid else "")


def _last_command(lines: list[tuple[str, str]]) -> str:
    """Only where one engine is dumped, so that it is the one that hung."""
    headers = [number(value) for key, value in lines if key == "IPEHR"]
    command = _LAST_COMMANDS.get((headers[0] or 0) >> 24) if len(headers) == 1 else None
    return f". The engine's last command was {command}" if command else ""


def _seconds(value: str | None) -> float | None:
    return float(value) if value and _SECONDS.fullmatch(value) else None


def _is_cut(text: str, keys: list[str]) -> bool:
    if LAST_HEADING not in keys:
        # The first kernels wrote no job and no memory, and ended with the engines.
        return "**** Job ****" in keys or "**** HW Engines ****" not in keys
    memory = text[text.rfind(LAST_HEADING) :]
    last_blob = memory.rfind("].length:")
    if "].error:" in memory[max(last_blob, 0) :]:
        return False
    blob = _BLOB.match(memory, max(last_blob, 0))
    if blob is None:
        return True
    digits = "".join(memory[blob.end() :].split())
    zeros = digits.count("z")  # a word is "z", or five digits
    return 4 * (zeros + (len(digits) - zeros) // 5) < int(blob[1], 16)

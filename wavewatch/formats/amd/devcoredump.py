"""The text that amdgpu leaves in /sys/class/devcoredump when it resets a ring or a GPU."""

import re
from dataclasses import replace
from typing import NamedTuple

from wavewatch.model.events import Event

TITLE = re.compile(r"AMDGPU\s+Device\s+Coredump\s+\*\*")
_TIME = re.compile(r"^time: ([0-9]{1,10}\.[0-9]{1,9})$", re.MULTILINE)
_PROCESS = re.compile(r"^process_name: (.{0,64}?) ?(?:TGID|PID): ([0-9]{1,9})\b.*", re.MULTILINE)
_RING = re.compile(r"^IP Type: [0-9]+ Ring Name: (\S+)", re.MULTILINE)
_FAULT = re.compile(
    r"^\[(\w+)\] Page fault observed.*\nFaulty page starting at address:? (0x[0-9a-f]{1,16})\n"
    r"Protection fault status register: ?(0x[0-9a-f]+)",
    re.MULTILINE,
)
_VRAM_LOST = "VRAM is lost due to GPU reset!"
_RING_SIZE = re.compile(r"Ring size in dwords: ([0-9]{1,9})")
_RING_ROW = re.compile(r"^0x[0-9a-f]+ 0x[0-9a-f]+$", re.MULTILINE)
_OPENINGS = (
    _VRAM_LOST,
    "process_name:",
    "Ring timed out details",
    "[gfxhub] Page fault observed",
    "SOC Information",
)


class Coredumps(NamedTuple):
    events: tuple[Event, ...]
    cut: bool


def parse(text: str) -> Coredumps:
    dumps = [_plain(body) for body in TITLE.split(text)[1:]]
    mid_line = not text.rstrip(" \t").endswith("\n")
    cut = bool(dumps) and (
        _lacks_a_part(dumps[-1]) or (mid_line and _breaks_off(dumps[-1].rpartition("\n")[2]))
    )
    if cut and mid_line:  # the last line may end inside a number
        dumps[-1] = dumps[-1].rpartition("\n")[0]
    return Coredumps(tuple(event for dump in dumps for event in _events(dump)), cut)


def _plain(body: str) -> str:
    return "\n".join(filter(None, (" ".join(line.lstrip("> \t").split()) for line in body.split("\n"))))


def _breaks_off(line: str) -> bool:
    if line.startswith("process_name:"):
        return not _PROCESS.match(line)
    return line != _VRAM_LOST and any(opening.startswith(line) for opening in _OPENINGS)


def _lacks_a_part(dump: str) -> bool:
    """A dump has no closing line, but some of its parts promise others."""
    sizes = list(_RING_SIZE.finditer(dump))
    return (
        not _TIME.search(dump)
        or ("Ring timed out" in dump and not _RING.search(dump))
        or ("Page fault observed" in dump and not _FAULT.search(dump))
        or ("SOC Information" in dump and not re.search("Ring buffer information|Page fault observed", dump))
        or (bool(sizes) and len(_RING_ROW.findall(dump, sizes[-1].end())) < int(sizes[-1][1]))
    )


def _events(dump: str) -> list[Event]:
    time, process, ring, fault = (pattern.search(dump) for pattern in (_TIME, _PROCESS, _RING, _FAULT))
    lost = _VRAM_LOST in dump
    what = f"A job on ring {ring[1]} timed out" if ring else "The driver reset the GPU"
    event = Event(
        kind="ring-timeout" if ring else "reset",
        severity="critical",
        vendor="amd",
        meaning=what + (", and VRAM was lost in the reset" if lost else ""),
        action="Restart the jobs on this GPU. If it repeats with other programs, drain the node.",
        pid=(int(process[2]) or None) if process else None,
        program=(process[1] or None) if process else None,
        uptime_s=float(time[1]) if time else None,
        lines=(*(match[0][:300] for match in (process, ring) if match), *([_VRAM_LOST] if lost else ())),
    )
    # The driver prints this part whether or not there was a fault.
    if fault is None or int(fault[3], 16) == 0:
        return [event]
    where = f"{int(fault[2], 16):#x} ({fault[1]}, status {fault[3]})"
    page_fault = replace(
        event,
        kind="page-fault",
        severity="warning",
        meaning=f"The GPU touched memory that is not mapped, at {where}",
        action="Look for an access out of bounds, or to freed memory, in the program.",
        lines=tuple(fault[0].splitlines()),
    )
    return [event, page_fault]

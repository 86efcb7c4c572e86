"""What the ROCm debug agent prints on a fault or on SIGQUIT."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from wavewatch.formats.amd import rows
from wavewatch.formats.amd.code import Code
from wavewatch.formats.amd.frames import frame
from wavewatch.formats.amd.snapshot import MOST_SNAPSHOTS, Snapshot, name_kernels

_WAVE = re.compile(r"\bwave_([0-9]{1,18}):\s+pc=0x([0-9a-f]{1,16})\s")
_ENTRY = re.compile(r"\(kernel_code_entry=(0x[0-9a-f]+)(?: <(.*)>)?(?:, kernargs=(0x[0-9a-f]+))?")
_REASON = re.compile(r"\(stopped, reason: ([\w|]+)\)")
_REGISTER = re.compile(r"\b([a-z]+[0-9]{0,4}): ([0-9a-f]{8,16})\b")
_VECTOR = re.compile(r"\b([a-z]{1,3}[0-9]{1,4}): (\[0\] .*)")
_INSTRUCTION = re.compile(r"0x([0-9a-f]{1,16})(?: <[-+][0-9]+>)?: ([a-z]+_\w+.*)")
_SOURCE_FILE = re.compile(r"(\S+\.\w+):")
_SOURCE_LINE = re.compile(r"([0-9]{1,9})(?: |$)")
_QUEUE_ERROR = re.compile(r"Queue error \(HSA_STATUS_\w+|[Mm]emory access fault (?:by|at) GPU")
_HARMLESS = {"NONE", "BREAKPOINT", "WATCHPOINT", "SINGLE_STEP", "DEBUG_TRAP"}
_END = "End of disassembly"


class Dump(NamedTuple):
    snapshots: list[Snapshot]
    message: str | None  # what the runtime said of the fault
    cut: bool


@dataclass
class _Source:
    """Where each disassembled instruction comes from."""

    code: Code = field(default_factory=Code)
    origins: dict[int, tuple[str | None, str | None, int | None]] = field(default_factory=dict)

    def read(self, lines: list[str]) -> None:
        function = lines[0].partition("Disassembly for function ")[2].removesuffix(":") or None
        file, number, listing = None, None, []
        for line in lines[1:]:
            if instruction := _INSTRUCTION.search(line):
                listing.append((int(instruction[1], 16), instruction[2]))
                self.origins[listing[-1][0]] = (function, file, number if file else None)
            elif source := _SOURCE_FILE.fullmatch(line[:4096]):
                file, number = source[1], None
            elif source := _SOURCE_LINE.match(line):
                number = int(source[1])
        self.code.add(listing)


def is_dump(text: str) -> bool:
    return bool(_WAVE.search(text)) or "Queue error (HSA_STATUS_" in text


def parse(text: str) -> Dump:
    preamble, *parts = _WAVE.split(text)
    blocks = [(parts[i], int(parts[i + 1], 16), _lines(parts[i + 2])) for i in range(0, len(parts), 3)]
    ends = [i for i, line in enumerate(blocks[-1][2] if blocks else ()) if _END in line]
    next_begun = bool(ends) and any(line.startswith("-" * 20) for line in blocks[-1][2][ends[-1] :][-2:])
    cut = not ends or next_begun
    source, snapshots = _Source(), [Snapshot()]
    seen: set[str] = set()
    for number, pc, lines in blocks:
        if number in seen:  # a second signal, and so a second look
            snapshots.append(Snapshot())
            seen.clear()
        seen.add(number)
        whole = bool(ends) or lines is not blocks[-1][2]
        _read_wave(snapshots[-1], source, number, pc, lines, whole)
    del snapshots[:-MOST_SNAPSHOTS]
    error = _QUEUE_ERROR.search(preamble)
    message = " ".join(preamble[error.start() :].partition("\n")[0].split())[:300] if error else None
    pid = re.search(r"code object: memory://([0-9]{1,9})#", text)
    for snapshot in snapshots:
        snapshot.code, snapshot.pid = source.code, int(pid[1]) if pid else None
        for wave in snapshot.waves.values():
            if wave.pc is not None and wave.pc in source.origins:
                wave.frames = (frame(*source.origins[wave.pc], wave.pc),)
    if message and not any(wave.exception for each in snapshots for wave in each.waves.values()):
        snapshots[-1].exceptions = (message,)
    snapshots[-1].cut = cut
    name_kernels(snapshots)
    return Dump(snapshots, message, cut)


def _lines(block: str) -> list[str]:
    return [" ".join(line.lstrip("> \t").split()) for line in block.split("\n") if line.strip("> \t")]


def _read_wave(
    snapshot: Snapshot, source: _Source, number: str, pc: int, lines: list[str], whole: bool
) -> None:
    start = next((i for i, line in enumerate(lines) if "Disassembly" in line or "=> " in line), len(lines))
    end = next((i for i in range(start, len(lines)) if _END in lines[i]), len(lines) - (not whole))
    # A long kernel name may have been wrapped by hand.
    height = next((i for i, line in enumerate(lines[:40]) if "(stopped" in line or "(running" in line), 0)
    header = " ".join(lines[: height + 1])
    entry, reason = _ENTRY.search(header), _REASON.search(header)
    # Two dispatches of one kernel differ in where their arguments are.
    label = " with arguments at ".join(filter(None, (entry[1], entry[3]))) if entry else "?"
    wave = rows.WaveRow(ids=("?", "?", label, number), pc=pc)
    wave.exception = (
        "|".join(r for r in reason[1].split("|") if r not in _HARMLESS) or None if reason else None
    )
    for line in lines[height + 1 : start - (not whole and start == len(lines))]:
        vector = _VECTOR.search(line)
        for name, value in [vector.groups()] if vector else _REGISTER.findall(line):
            wave.set_register(name, value)
    if not whole:
        wave.digests.clear()
    if start < end:
        source.read([lines[start], *lines[start:end]] if "=> " in lines[start] else lines[start:end])
    snapshot.waves[wave.ids] = wave
    if entry and entry[2]:
        snapshot.dispatches[wave.ids[:3]] = rows.DispatchRow(kernel=entry[2])

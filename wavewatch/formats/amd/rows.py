"""What rocgdb says of one agent, queue, dispatch or wave, on its console or its machine interface."""

import re
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from wavewatch.model.common import Triple
from wavewatch.model.places import Frame

Ids = tuple[str, ...]  # the debugger's own: agent, queue, dispatch, wave. Each can be "?"
_ID = r"(?:[0-9]{1,18}|\?)"
_POSITION = rf"\({_ID}, ?{_ID}, ?{_ID}\)"
AGENT = re.compile(r"AMDGPU Agent \(GPUID ([0-9]{1,18})\)")
QUEUE = re.compile(rf"AMDGPU Queue ({_ID}:{_ID}) \(QID ([0-9]{{1,9}})\)")
DISPATCH = re.compile(rf"AMDGPU Dispatch ({_ID}:{_ID}:{_ID}) \(PKID ([0-9]{{1,20}})\)")
WAVE = re.compile(
    rf"AMDGPU (?:Wave|Lane) (?P<ids>{_ID}:{_ID}:{_ID}:{_ID})(?:/(?P<lane>[0-9]{{1,2}}))? "
    rf"(?:(?P<cluster>{_POSITION})/)?(?P<workgroup>{_POSITION})(?:/(?P<number>{_ID})|\[(?P<item>[0-9?, ]+)\])"
)
UNPLACED = (
    "Some waves began before the attach, so rocgdb does not know their dispatch and position. "
    "Start the job with HSA_ENABLE_DEBUG=1."
)
_FAULT_SIGNALS = {
    "SIGSEGV": "memory violation",
    "SIGBUS": "address error",
    "SIGILL": "illegal instruction",
    "SIGFPE": "arithmetic exception",
    "SIGABRT": "abort or failed assertion",
}
_DATA_REGISTER = re.compile(r"(?:s|v|a|acc)[0-9]{1,4}")
_IN_BARRIER = 0x1000


class AgentRow(NamedTuple):
    usable: bool = True
    architecture: str | None = None
    name: str | None = None
    simds: int | None = None
    pci_address: str | None = None


class QueueRow(NamedTuple):
    qid: int
    kind: str
    read: int | None
    write: int | None
    ring_bytes: int | None


class DispatchRow(NamedTuple):
    packet: int | None = None
    kernel: str | None = None
    grid: Triple | None = None
    cluster: Triple | None = None
    workgroup: Triple | None = None


@dataclass
class WaveRow:
    ids: Ids
    clustered: bool = False  # then `workgroup` is its position in the cluster
    cluster: Triple | None = None
    workgroup: Triple | None = None
    number: int | None = None
    thread: str | None = None
    thread_name: str | None = None
    pc: int | None = None
    frames: tuple[Frame, ...] = ()
    active_mask: int | None = None
    in_barrier: bool = False
    exception: str | None = None
    digests: dict[str, int] = field(default_factory=dict)  # of each register: enough to see a change

    def set_register(self, name: str, value: str) -> None:
        if _DATA_REGISTER.fullmatch(name):
            self.digests[name] = zlib.crc32(value.encode(errors="replace"))
        elif (number := hex_number(value)) is None:
            return
        elif name == "exec":
            self.active_mask = number
        elif name == "status":
            self.in_barrier = bool(number & _IN_BARRIER)
        elif name == "pc" and self.pc is None:
            self.pc = number

    def registers(self) -> tuple[tuple[bytes, ...], ...] | None:
        """A word for each register. None for a part of them, which cannot show that nothing changed."""
        if not {"s0", "s1", "v0"} <= self.digests.keys():
            return None
        return ((b"".join(digest.to_bytes(4, "little") for _, digest in sorted(self.digests.items())),),)


def wave_row(match: re.Match[str]) -> WaveRow:
    """From a match of WAVE. A lane does not name its wave, but the first work-items are in wave 0."""
    first = match["lane"] is not None and triple(match["item"]) == (int(match["lane"]), 0, 0)
    return WaveRow(
        ids=tuple(match["ids"].split(":")),
        clustered=match["cluster"] is not None,
        cluster=triple(match["cluster"]),
        workgroup=triple(match["workgroup"]),
        number=0 if first else decimal(match["number"]),
    )


def exception_of(signal: str) -> str | None:
    """GDB reports a wave's exception as a signal. Others, such as SIGINT, only stop it."""
    return f"{_FAULT_SIGNALS[signal]} ({signal})" if signal in _FAULT_SIGNALS else None


def queue_kind(name: str) -> str:
    return {"HSA": "compute", "PM4": "compute", "DMA": "copy", "XGMI": "copy"}.get(
        name.split(" ")[0], "unknown"
    )


def pci_address(location: str) -> str | None:
    """Older builds omit the domain."""
    match = re.fullmatch(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", location.lower())
    return f"{match[1] or '0000'}:{match[2]}" if match else None


def kernel_name(text: str) -> str | None:
    """Without symbols, rocgdb gives the kernel's address."""
    return None if not text or (hex_number(text) is not None and text.startswith("0x")) else text


def triple(text: str | None) -> Triple | None:
    """A position, or a size of one to three dimensions."""
    parts = [decimal(part) for part in (text or "").strip("()[]").split(",")]
    numbers = [part for part in parts if part is not None]
    if len(numbers) != len(parts) or len(numbers) > 3 or max(numbers) >= 2**32:
        return None
    x, y, z = (*numbers, 1, 1)[:3]
    return x, y, z


def decimal(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r" ?[0-9]{1,20}", text) else None


def hex_number(text: str | None) -> int | None:
    return int(text, 16) if text and re.fullmatch(r"(0x)?[0-9a-fA-F]{1,16}", text) else None

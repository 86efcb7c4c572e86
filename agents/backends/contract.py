"""What the agent asks of a vendor's backend.

To add a vendor, add a package here, its name to `Vendor` in the model and to VENDORS in `cli/agent.py`, and
its stall rule to `diagnosis/`. The backend reports an activity, and the agent counts the seconds. For waves,
fill in `Look`, from which verdicts and suspects follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from wavewatch.model.common import Origin
from wavewatch.model.events import Event
from wavewatch.model.processes import Process
from wavewatch.model.pulse import GpuReading
from wavewatch.model.topology import Gpu, Inventory


@dataclass(frozen=True)
class Options:
    root: Path = Path("/")  # stands for /; with any other, no driver library or device is opened
    debugger: str | None = None  # None: search for it


@dataclass(frozen=True)
class CapturePlan:
    looks: int = 2
    gap_s: float = 2
    deadline_s: float = 120  # for all looks together
    debugger: str | None = None
    source_folders: tuple[str, ...] = ()  # from which source lines may be sent


class BackendOff(Exception):
    """There is nothing here for this backend, or it cannot get at it."""

    def __init__(self, reason: str, remedy: str | None = None) -> None:
        super().__init__(reason)
        self.remedy = remedy


class CaptureFailed(Exception):
    """The message says why, in words for an operator."""


class Backend(Protocol):
    """Made by `start(options)` in the backend's package, which raises BackendOff where it has no work.

    Any call may block for ever in the driver. The agent makes each in a thread, and does not repeat
    a call that has not returned. Calls for different GPUs run at the same time.

    It may also have `is_quiet(gpu) -> bool`, a hint that costs microseconds: see `watcher.py`.
    """

    name: str
    origin: Origin

    def inventory(self) -> Inventory:
        """Called at start and every two minutes. Each GPU states "hang-detection" and "capture"."""

    def read(self, gpu: Gpu, now: float) -> Sequence[GpuReading]:
        """The card, then its partitions, with their activity since the last call. `now` is monotonic."""

    def events(self) -> Sequence[Event]:
        """What has happened since the last call, apart from the kernel log. Follows each pulse's reads."""

    def capture(self, process: Process, plan: CapturePlan) -> bytes:
        """Packed findings. Raises CaptureFailed. Consent has been checked."""

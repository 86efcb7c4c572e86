"""The seam for collectors of the host.

To add one, put a module with a SOURCE in `sources/`, and its fields in `model/network.py`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from wavewatch.model.events import Event
from wavewatch.model.network import HostInventory, HostReading
from wavewatch.model.topology import Gpu


class NothingHere(Exception):
    """The node has no such thing. That is no failure, and the message says what is lacking."""


class Settings(NamedTuple):
    root: Path  # stands for /
    state: Path | None = None  # a folder for what must outlive the agent


class Tick(NamedTuple):
    now: float  # monotonic
    gpus: Sequence[Gpu] = ()
    events: Sequence[Event] = ()  # those that are new


class Part(NamedTuple):
    """A source sets only its own fields."""

    reading: HostReading
    inventory: HostInventory | None = None


class Source(Protocol):
    """A module's SOURCE makes one from the Settings, and reads nothing yet."""

    def read(self, tick: Tick) -> Part:
        """Called for every pulse, in a thread. It may block, fail or raise NothingHere."""


def is_due(last: float | None, now: float, every_s: float) -> bool:
    return last is None or not 0 <= now - last < every_s

"""What a scheduler's module offers. Each call can be repeated after a crash, and then adds nothing.

To add one, write a module with `connect(node)`, and add its name to `--scheduler`. The server needs only the
key that counts a job's restarts, in `restarts.py`.
"""

import importlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from wavewatch.agents.linux.environment import printable
from wavewatch.model.processes import Process

_LONGEST_REASON = 240


class SchedulerError(Exception):
    """The scheduler has refused, or does not answer."""


class NotPossible(Exception):
    """It must not be done, so no other try follows."""


class LocalRank(NamedTuple):
    """A job can forge its environment, so a scheduler checks `process` against what the kernel says."""

    process: Process
    uid: int | None
    pod_uid: str | None


class Scheduler(Protocol):
    def drain_reason(self) -> str | None:
        """Why this node takes no jobs, whoever has drained it. None if it is in service."""

    def drain(self, reason: str) -> str:
        """Gives a sentence on what was done, as the others do."""

    def resume(self) -> str: ...

    def forget_drain(self) -> None:
        """Somebody else has resumed the node, or taken its drain over. Removes what is left of ours."""

    def end_job(self, ranks: Sequence[LocalRank], restart: bool, reason: str) -> str | None:
        """None if that run of the job is ending already."""


def connect(name: str, node: str) -> Scheduler:
    """Raises SchedulerError if this machine is not set up for it."""
    scheduler: Scheduler = importlib.import_module(f"{__package__}.{name}").connect(node)
    return scheduler


def plain_reason(text: str) -> str:
    """One line that a scheduler stores as it is: Slurm strips quotes, and old ones garble other text."""
    ascii_only = printable(text).encode("ascii", "replace").decode()
    return " ".join(ascii_only.replace('"', "'").split())[:_LONGEST_REASON].strip(" '")

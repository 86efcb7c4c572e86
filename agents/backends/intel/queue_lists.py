"""Reads a card's queues from guc_info.

Name each debugfs file, and never read a whole folder: reading `force_reset` resets the GPU.
"""

from pathlib import Path
from typing import NamedTuple

from wavewatch.agents.backends.intel.cards import Card, numbered
from wavewatch.formats.errors import FormatError
from wavewatch.formats.intel import guc_info
from wavewatch.model.queues import Queue, QueueGroup


class QueueList(NamedTuple):
    queues: tuple[Queue, ...] = ()
    groups: tuple[QueueGroup, ...] = ()
    problem: str | None = None  # why queues may be missing


def list_files(card: Card) -> dict[int, Path]:
    """By GT. Newer kernels move the folders under their tiles, and leave links."""
    debug = card.debug_folder
    parents = (*numbered(debug, "tile").values(), debug)
    return {gt: folder / "uc/guc_info" for each in parents for gt, folder in numbered(each, "gt").items()}


def read_queues(card: Card) -> QueueList:
    """Wakes the GPU, and holds its submission lock for a moment."""
    files = list_files(card)
    if not files:
        return QueueList(problem="debugfs cannot be read")
    found = QueueList()
    for gt, file in sorted(files.items()):
        try:
            text = file.read_bytes().decode(errors="replace")
            look = guc_info.parse(text, f"{card.pci_address} GT {gt}")[-1]
        except (OSError, FormatError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            found = found._replace(problem=f"guc_info of GT {gt} cannot be read: {why}")
            continue
        problem = f"guc_info of GT {gt} ends early" if look.cut else found.problem
        found = QueueList(found.queues + look.queues, found.groups + look.queue_groups, problem)
    return found

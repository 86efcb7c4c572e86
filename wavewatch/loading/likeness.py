"""Whether two looks from text show one process. Debuggers often print no pid.

They do not if they share no GPU, show different pids, or have all their PCs MiBs apart. They do with a step
between them, or if they share a kernel and its grid, or a dispatch and a PC, or else only their queues.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from wavewatch.diagnosis.wording import short_name
from wavewatch.model.waves import Dispatch, Look

_RUN = "run "
_NEAR_BITS = 20  # a kernel's code spans less than a MiB, and each process loads it somewhere else


def in_runs(looks: Sequence[tuple[int, Look]]) -> list[Look]:
    """Where a transcript shows no pid, the stops between which it shows the process resumed get one name."""
    sizes = Counter(run for run, _ in looks)
    unnamed = {run for run, look in looks if look.process is None and sizes[run] > 1}
    digest = hashlib.sha256(repr(looks).encode()).hexdigest()[:16] if unnamed else ""
    return [replace(look, process=f"{_RUN}{digest}/{run}") if run in unnamed else look for run, look in looks]


class Traits:
    """What tells a look's process from others."""

    def __init__(self, look: Look) -> None:
        self._look = look
        self._pid = None if (look.process or _RUN).startswith(_RUN) else look.process
        self._gpus = {device.pci_address for device in look.devices if device.pci_address}
        self._queues = {(queue.id, queue.ring_bytes) for queue in look.queues}
        self._pcs = {int(place.pc, 16) for place in look.places if place.pc}
        self._regions = {pc >> _NEAR_BITS for pc in self._pcs}
        self._ids = {dispatch.id for dispatch in look.dispatches}
        self._launches: dict[str | None, set[object]] = {}
        # In a paste of two sessions, one's list of dispatches can land beside the other's waves.
        for dispatch in [each for each in look.dispatches if each.clusters] or look.dispatches:
            self._launches.setdefault(_name(dispatch), set()).add(dispatch.grid_size)

    def same_process(self, other: "Traits") -> bool:
        a, b = self._look, other._look
        if a.vendor == "intel":  # its text shows a whole GPU
            return a.process == b.process
        if self._gpus and other._gpus and self._gpus.isdisjoint(other._gpus):
            return False  # processes in containers can have the same pid
        if a.process is not None and a.process == b.process and not self._pid:
            return True
        if a.vendor == "nvidia" and (None in self._launches) != (None in other._launches):
            return False  # its dispatches are matched by name, so one kernel would count as two
        if self._pid and other._pid:
            return self._pid == other._pid
        if not a.dispatches and not b.dispatches:
            return self._queues == other._queues
        return self._same_code(other)

    def _same_code(self, other: "Traits") -> bool:
        if self._pcs and other._pcs:
            if not any(region + step in other._regions for region in self._regions for step in (-1, 0, 1)):
                return False
            if self._ids & other._ids and self._pcs & other._pcs and not self._named_otherwise(other):
                return True
        return any(
            (name is not None or (self._pcs and other._pcs)) and (grids & theirs or None in grids | theirs)
            for name, grids in self._launches.items()
            if (theirs := other._launches.get(name))
        )

    def _named_otherwise(self, other: "Traits") -> bool:
        """Without a list of dispatches, rocgdb's text names a kernel by whichever frame it shows."""
        listed = [
            {name for name, grids in each._launches.items() if None not in grids} for each in (self, other)
        ]
        return all(listed) and listed[0].isdisjoint(listed[1])


def _name(dispatch: Dispatch) -> str | None:
    return short_name(dispatch.kernel) if dispatch.kernel else None

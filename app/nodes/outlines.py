"""What seldom changes in a node's pulses: who is on which GPU, and which collectors work.

The views of the whole fleet take the rest from the StoredPulse, and decode only a pulse that another
server took, if it has a new outline.
"""

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import zstandard

from wavewatch.app.core.context import Context
from wavewatch.app.nodes.stored_pulse import MOST_READINGS, StoredPulse
from wavewatch.formats.packed_pulse import Changing, is_packed, parts_of, read_part
from wavewatch.model.processes import Process
from wavewatch.model.pulse import Gauges, Pulse


# These few fields of a pulse take a sixth of the time of all. See `_outline_digest` before you add one.
class _Process(msgspec.Struct, gc=False):
    pid: int
    program: str | None = None
    user: str | None = None
    pod: str | None = None
    pod_namespace: str | None = None
    slurm_job: str | None = None
    slurm_account: str | None = None
    job: str | None = None
    job_name: str | None = None


class _Use(msgspec.Struct, gc=False):
    pid: int


class Reading(msgspec.Struct, gc=False):
    pci_address: str
    partition: str | None = None
    activity: str = "unknown"
    stalled_s: float = 0
    gauges: msgspec.Raw = msgspec.Raw(b"{}")
    uses: tuple[_Use, ...] = ()


class _Collector(msgspec.Struct, gc=False):
    name: str
    state: str


class _Pulse(msgspec.Struct, gc=False):
    gpus: tuple[Reading, ...] = ()
    processes: tuple[_Process, ...] = ()
    collectors: tuple[_Collector, ...] = ()


class _Message(msgspec.Struct, gc=False):
    pulse: _Pulse


_DECODER = msgspec.json.Decoder(_Message)


class Tenant(NamedTuple):
    """Whose a process is."""

    name: str  # of its job, as in the list of jobs
    job_name: str | None
    user: str | None
    account: str | None
    namespace: str | None
    pod: str | None
    slurm_job: str | None
    job: str | None


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Outline:
    """The nodes of one job share one, so what is made of it can be made once."""

    tenants: tuple[Tenant, ...]
    uses: tuple[tuple[str, str | None, tuple[Tenant, ...]], ...]  # by PCI address and partition
    collectors: tuple[tuple[str, str], ...]  # with their states
    plain: bool  # the StoredPulse has all of its readings: there is no partition and no stall
    derived: dict[Hashable, Any] = field(default_factory=dict)  # a reader's own cache, which ends with it


_in_use = WeakValueDictionary[Hashable, Outline]()


class Outlines:
    def __init__(self, _context: Context) -> None:
        self._known: dict[int, tuple[float, Outline]] = {}

    def known(self, node_id: int, stored: StoredPulse) -> Outline | None:
        """None where the pulse would have to be decoded."""
        found = self._known.get(node_id)
        return found[1] if found and found[0] == (stored.outline or stored.at) else None

    def note(self, node_id: int, stored: StoredPulse, pulse: Pulse) -> None:
        """From a pulse that is decoded anyway. A large job starts on thousands of nodes at once."""
        if self.known(node_id, stored) is None:
            self._known[node_id] = stored.outline, _outline(pulse)

    def of(self, node_id: int, stored: StoredPulse) -> Outline:
        if (outline := self.known(node_id, stored)) is None:
            outline = _outline(_decode(stored))
            self._known[node_id] = stored.outline or stored.at, outline  # an older release made no digest
        return outline


def readings_of(stored: StoredPulse) -> tuple[Reading, ...]:
    return _decode(stored).gpus


def gauges_of(stored: StoredPulse, readings: Sequence[Reading]) -> Sequence[Gauges]:
    """Of all those that `readings_of` gave."""
    if is_packed(stored.body):
        return read_part(parts_of(stored.body)[1], Changing).gauges
    return [msgspec.json.decode(each.gauges, type=Gauges) for each in readings]


def _decode(stored: StoredPulse) -> _Pulse:
    body = stored.body
    return _DECODER.decode(
        zlib.decompress(parts_of(body)[0]) if is_packed(body) else zstandard.decompress(body)
    ).pulse


def _outline(pulse: _Pulse | Pulse) -> Outline:
    once: dict[Tenant, Tenant] = {}
    by_pid = {each.pid: once.setdefault(tenant := _tenant(each), tenant) for each in pulse.processes}
    fields = (
        tuple(once),
        tuple([(r.pci_address, r.partition, tuple([by_pid[u.pid] for u in r.uses])) for r in pulse.gpus]),
        tuple([(each.name, each.state) for each in pulse.collectors]),
        len(pulse.gpus) <= MOST_READINGS and all(r.partition is None and not r.stalled_s for r in pulse.gpus),
    )
    return _in_use.get(fields) or _in_use.setdefault(fields, Outline(*fields))


def _tenant(p: _Process | Process) -> Tenant:
    name = f"{p.program or 'pid'} {p.pid}" if p.job is None else p.job_name or p.job
    return Tenant(name, p.job_name, p.user, p.slurm_account, p.pod_namespace, p.pod, p.slurm_job, p.job)

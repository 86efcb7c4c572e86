"""A pulse as the server holds it: compressed, beside the one summary that is made of it."""

import functools
from typing import NamedTuple

import msgspec
import zstandard

from wavewatch.app.nodes.job_shares import JobShare
from wavewatch.formats import packed_pulse
from wavewatch.model.messages import PulseMessage
from wavewatch.model.processes import Process

MOST_READINGS = 512  # of one node, in the history and the fleet's state
_MISSED_PULSES = 3
_ALTERNATIONS_OF_TWO = 5
_LONGEST_DELAY_S = 20
_LONGEST_REPEAT_S = 300


def unpack_pulse(body: bytes) -> PulseMessage:
    if packed_pulse.is_packed(body):
        return packed_pulse.unpack(body)
    return msgspec.json.decode(zstandard.decompress(body), type=PulseMessage)


_unpack_recent = functools.lru_cache(maxsize=256)(unpack_pulse)


class StillProcess(NamedTuple):
    """One that is stalled, or is an idle rank that has been seen working."""

    job: str  # see job_identity
    stalled_s: float
    idle_s: float
    service: bool


class StoredPulse(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """It is stored by position, so new fields go at the end, with defaults."""

    at: float
    sent_at: float  # by the node's clock
    interval_s: float
    body: bytes  # packed, as the agent sent it; or the message's JSON, compressed with zstd
    processes: bytes = b""  # a digest of the boot, and of the processes with their jobs
    cards: tuple[str, ...] = ()  # PCI addresses
    states: tuple[str, ...] = ()  # of a partitioned card, its worst partition's
    gauges: bytes = b""  # of each card, packed
    boot: str | None = None
    uptime_s: float | None = None
    origin: str = "native"
    still: tuple[StillProcess, ...] = ()
    needs_check: bool = False  # by the node's detectors
    # See ingest/machines.py.
    other: "StoredPulse | None" = None  # the latest from another boot under the same name
    alternations: int = 0
    lead: int = 0
    shares: tuple[JobShare, ...] = ()
    health: bytes = b""  # see health_digest
    outline: int = 0  # a digest of all that outlines.py reads of it
    process_count: int | None = None

    def message(self) -> PulseMessage:
        return _unpack_recent(self.body)

    def shares_name(self) -> bool:
        """Two machines send under the node's name. A late pulse from before a reboot alternates less."""
        return self.alternations >= _ALTERNATIONS_OF_TWO

    def by_boot(self) -> dict[str | None, "StoredPulse"]:
        return {each.boot: each for each in (self, self.other if self.shares_name() else None) if each}

    def state_of(self, pci_address: str, now: float) -> str:
        if self.is_stale(now):
            return "silent"
        return self.states[self.cards.index(pci_address)] if pci_address in self.cards else "unknown"

    def supersedes(self, known: "StoredPulse", age_s: float) -> bool:
        """Of two pulses of one boot. The node's clocks say which is newer, since servers' clocks differ."""
        if self.uptime_s is not None and known.uptime_s is not None:
            behind_s = known.uptime_s - self.uptime_s
            # A container can have a monotonic clock of its own, which starts anew with it.
            return behind_s < 0 or (not age_s and behind_s > _LONGEST_REPEAT_S and known.is_stale(self.at))
        behind_s, later_s = known.sent_at - self.sent_at, self.at - known.at
        if age_s:
            # The spool is sent just after a live pulse, so one that seems as new has had its clock set.
            return behind_s < 0 and later_s > 0.75 * known.interval_s and abs(later_s + behind_s) < 2
        # A delayed or repeated pulse is a little older. One that is far older has had its clock set back.
        return behind_s < 0 or (behind_s > max(2 * known.interval_s, _LONGEST_DELAY_S) and later_s >= 0)

    def stale_after_s(self) -> float:
        return max(_MISSED_PULSES * self.interval_s, 5)

    def is_stale(self, now: float) -> bool:
        return now > self.at + self.stale_after_s()


def process_key(boot: str, process: Process) -> str:
    return f"{boot}/{process.key}"


def job_identity(node_id: int, boot: str, process: Process) -> str:
    """A process in no job is a job of its own."""
    return process.job or f"{node_id}/{process_key(boot, process)}"


@functools.lru_cache(maxsize=1024)
def one_copy(words: tuple[str, ...]) -> tuple[str, ...]:
    """Most nodes have the same addresses and states, and can share them."""
    return words

"""Summarises a pulse in two steps, since the first gives the same result for most of a node's pulses."""

import hashlib
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from wavewatch.app.nodes.history.formats import pack_gauges, unit_name
from wavewatch.app.nodes.job_shares import job_shares, with_rates
from wavewatch.app.nodes.stored_pulse import MOST_READINGS, StillProcess, StoredPulse, job_identity, one_copy
from wavewatch.diagnosis.detection import triggers_a_check
from wavewatch.diagnosis.health_digest import health_digest
from wavewatch.formats.packed_pulse import Changing
from wavewatch.model.messages import PulseMessage
from wavewatch.model.pulse import Gauges, Pulse

_WORST_FIRST = ("lost", "unresponsive", "stalled", "working", "kernels-end", "idle", "asleep", "unknown")


class SteadySummary(NamedTuple):
    """What follows from a pulse without the values that change each time."""

    pulse: StoredPulse  # with no times, body, gauges or rates
    reading_count: int
    units: tuple[str, ...]  # the names of the readings that are kept
    cards: tuple[int, ...]  # the positions of the whole cards among them
    owned: tuple[tuple[int, ...], ...]  # for each share, the positions of its own readings

    def completed(
        self, at: float, header: PulseMessage | Changing, gauges: Sequence[Gauges], body: bytes
    ) -> tuple[StoredPulse, bytes]:
        """The summary, and the gauges of `units`."""
        packed = list(map(pack_gauges, gauges[:MOST_READINGS]))
        of_units = b"".join(packed)
        shares = zip(self.pulse.shares, self.owned, strict=True)
        return msgspec.structs.replace(
            self.pulse,
            at=at,
            sent_at=header.at,
            uptime_s=header.uptime_s,
            body=body,
            gauges=of_units if len(self.cards) == len(packed) else b"".join([packed[n] for n in self.cards]),
            shares=tuple([with_rates(share, [gauges[n] for n in own]) for share, own in shares]),
        ), of_units


def summarise(node_id: int, at: float, message: PulseMessage, body: bytes) -> StoredPulse:
    gauges = [each.gauges for each in message.pulse.gpus]
    return steady_summary(node_id, message).completed(at, message, gauges, body)[0]


def steady_summary(node_id: int, message: PulseMessage) -> SteadySummary:
    pulse = message.pulse
    readings = pulse.gpus[:MOST_READINGS]
    cards = {each.pci_address: n for n, each in enumerate(readings) if each.partition is None}
    states: dict[str, str] = {address: readings[n].activity for address, n in cards.items()}
    for each in readings if len(cards) < len(readings) else ():
        if each.pci_address in states:
            states[each.pci_address] = min(states[each.pci_address], each.activity, key=_WORST_FIRST.index)
    processes = [(p.pid, p.start_ticks, p.job, p.seen_working) for p in pulse.processes]
    shares, owned = job_shares(
        pulse, {p.pid: job_identity(node_id, message.boot, p) for p in pulse.processes}
    )
    stored = StoredPulse(
        at=0,
        sent_at=0,
        interval_s=pulse.interval_s,
        body=b"",
        processes=hashlib.blake2b(msgspec.json.encode((message.boot, processes)), digest_size=8).digest(),
        cards=one_copy(tuple(cards)),
        states=one_copy(tuple(states.values())),
        boot=message.boot,
        origin=message.origin,
        still=_still_processes(node_id, message),
        needs_check=triggers_a_check(pulse),
        shares=shares,
        health=health_digest(pulse),
        outline=_outline_digest(pulse),
        process_count=len(pulse.processes),
    )
    units = one_copy(tuple([unit_name(each.pci_address, each.partition) for each in readings]))
    return SteadySummary(stored, len(pulse.gpus), units, tuple(cards.values()), owned)


def _outline_digest(pulse: Pulse) -> int:
    uses = [(r.pci_address, r.partition, not r.stalled_s, [u.pid for u in r.uses]) for r in pulse.gpus]
    whose = [
        (p.pid, p.program, p.user, p.pod, p.pod_namespace, p.slurm_job, p.slurm_account, p.job, p.job_name)
        for p in pulse.processes
    ]
    return zlib.crc32(msgspec.msgpack.encode((uses, whose, [(c.name, c.state) for c in pulse.collectors])))


def _still_processes(node_id: int, message: PulseMessage) -> tuple[StillProcess, ...]:
    uses = [use for reading in message.pulse.gpus for use in reading.uses if use.stalled_s or use.idle_s]
    by_pid = {process.pid: process for process in message.pulse.processes} if uses else {}
    return tuple(
        {
            StillProcess(
                job_identity(node_id, message.boot, p), u.stalled_s, u.idle_s, p.profile == "service"
            ): 0
            for u in uses
            if (p := by_pid[u.pid]) and (u.stalled_s or (p.job and p.seen_working))
        }
    )

"""Tells whether a node's checks can find anything new in a pulse, apart from what its gauges show."""

import hashlib

import msgspec

from wavewatch.diagnosis.host_events import MOUNT_TIMEOUT_S
from wavewatch.diagnosis.host_facts import host_of
from wavewatch.model.pulse import Pulse


def health_digest(pulse: Pulse) -> bytes:
    """It leaves out for how long a port or a mount has failed, since that differs in each pulse."""
    host = host_of(pulse)
    gpus = [(each.activity, each.stalled_s, each.health) for each in pulse.gpus]
    ports = host.ports and [
        (p.name, p.state, p.rate_gbps, (d := p.detail) and (d.flaps, d.rises, d.saturated, d.best_rate_gbps))
        for p in host.ports
    ]
    servers = host.file_servers and [
        (each.name, each.state, each.logged, each.failed_lately, (each.waiting_s or 0) >= MOUNT_TIMEOUT_S)
        for each in host.file_servers
    ]
    return hashlib.blake2b(msgspec.json.encode((gpus, ports, servers, host.pcie)), digest_size=8).digest()

"""Snapshots from AMD's debuggers, as sightings."""

from wavewatch.formats.amd.looks import build
from wavewatch.formats.amd.snapshot import Snapshot
from wavewatch.loading.contract import Registers, Sighting
from wavewatch.loading.names import demangled
from wavewatch.model.waves import WaveKey


def sighting(snapshot: Snapshot) -> Sighting:
    look, rows = build(snapshot)

    def registers(wave: WaveKey) -> Registers | None:
        return rows[wave].registers() if wave in rows else None

    return Sighting(demangled(look), registers)

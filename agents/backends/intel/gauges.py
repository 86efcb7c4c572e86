"""An Intel GPU's sensors and load, as the figures of a pulse."""

from collections.abc import Mapping

from wavewatch.agents.backends.intel.sensors import Clocks, Readout
from wavewatch.model.pulse import Gauges, GpuReading
from wavewatch.model.topology import Partition

Load = Mapping[str, float]


def card_gauges(readout: Readout, load: Load | None, memory_used: int | None) -> Gauges:
    clocks = [each.actual_mhz for each in readout.clocks.values() if each.actual_mhz is not None]
    return Gauges(
        # The busiest kind of engine. A mean would hide a full compute engine among idle video engines.
        utilization_percent=None if load is None else max(load.values(), default=0),
        memory_used_bytes=memory_used,
        power_watts=readout.watts.get("card", readout.watts.get("pkg")),
        power_limit_watts=readout.limit_watts.get("card", readout.limit_watts.get("pkg")),
        temperature_celsius=readout.celsius.get("pkg"),
        memory_temperature_celsius=readout.celsius.get("vram"),
        core_clock_mhz=max(clocks, default=None),
    )


def figures(readout: Readout, load: Load | None) -> list[str]:
    """Clauses for what the gauges sum up, or would leave ambiguous."""
    clauses = [", ".join(f"{kind} {percent:.0f}%" for kind, percent in sorted(load.items()))] if load else []
    clocks = next(iter(readout.clocks.values()), Clocks())
    if clocks.actual_mhz is not None and clocks.requested_mhz not in (None, clocks.actual_mhz):
        clauses.append(f"{clocks.actual_mhz} MHz actual, {clocks.requested_mhz} MHz requested")
    if "pkg" in readout.watts and "card" not in readout.watts:
        clauses.append(f"{readout.watts['pkg']:.0f} W for the package, and the card's power is unknown")
    return clauses


def tile_reading(card: GpuReading, tile: Partition, readout: Readout) -> GpuReading:
    clocks, names = readout.clocks.get(tile.id, Clocks()), {pool.name for pool in tile.pools}
    pools = tuple(pool for pool in card.pools if pool.name in names)
    return GpuReading(
        pci_address=card.pci_address,
        partition=tile.id,
        evidence="a tile is judged with its card, since fdinfo does not tell tiles apart",
        gauges=Gauges(
            core_clock_mhz=clocks.actual_mhz, memory_used_bytes=pools[0].used_bytes if pools else None
        ),
        throttle_reasons=clocks.throttle_reasons,
        pools=pools,
    )

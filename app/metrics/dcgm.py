"""The same readings under dcgm-exporter's names, for the dashboards that were made for it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import select

from wavewatch.app.core.context import Context
from wavewatch.app.metrics.exposition import Column, Family, labels
from wavewatch.app.metrics.fleet import Fleet
from wavewatch.app.metrics.hardware import Unit
from wavewatch.app.metrics.node_series import decimals_of
from wavewatch.app.nodes.tables import events
from wavewatch.model.events import Event

_MIB = 2**-20
_XID_SHOWN_S = 86_400
_SERIES = (
    ("DEV_SM_CLOCK", "core_clock_mhz", 1, "MHz"),
    ("DEV_MEM_CLOCK", "memory_clock_mhz", 1, "MHz"),
    ("DEV_GPU_TEMP", "temperature_celsius", 1, "degrees Celsius"),
    ("DEV_MEMORY_TEMP", "memory_temperature_celsius", 1, "degrees Celsius"),
    ("DEV_POWER_USAGE", "power_watts", 1, "watts"),
    ("DEV_GPU_UTIL", "utilization_percent", 1, "percent"),
    ("DEV_MEM_COPY_UTIL", "memory_activity_percent", 1, "percent"),
    ("DEV_FB_USED", "memory_used_bytes", _MIB, "MiB"),
    ("DEV_ECC_SBE_VOL_TOTAL", "corrected_errors", 1, "errors"),
    ("DEV_ECC_DBE_VOL_TOTAL", "uncorrected_errors", 1, "errors"),
    ("PROF_GR_ENGINE_ACTIVE", "engine_active_percent", 0.01, "a ratio"),
    ("PROF_SM_ACTIVE", "compute_units_active_percent", 0.01, "a ratio"),
    ("PROF_SM_OCCUPANCY", "occupancy_percent", 0.01, "a ratio"),
    ("PROF_PIPE_TENSOR_ACTIVE", "tensor_percent", 0.01, "a ratio"),
    ("PROF_DRAM_ACTIVE", "dram_percent", 0.01, "a ratio"),
    ("PROF_PCIE_TX_BYTES", "pcie_sent_bytes_per_s", 1, "bytes a second"),
    ("PROF_PCIE_RX_BYTES", "pcie_received_bytes_per_s", 1, "bytes a second"),
)
# dcgm-exporter has no series for a card that is split: each instance repeats the card's sensors.
_OF_THE_CARD = ("_mhz", "_celsius", "_watts", "_errors")

Xids = dict[tuple[int, str], int]


class _Shown(NamedTuple):
    """By column, an entry for each series of a name."""

    labels: list[str]
    own: list[int]  # its place in the Fleet's columns
    cards: list[int]  # and its card's
    xids: list[int | None]


def recent_xids(context: Context) -> Xids:
    c = events.c
    query = select(c.node_id, c.pci_address, c.event).where(c.at > context.now() - _XID_SHOWN_S)
    found: Xids = {}
    with context.database.read() as db:
        for node_id, address, body in db.execute(query.order_by(c.at, c.id)):
            event = msgspec.json.decode(body, type=Event)
            if event.kind == "xid" and event.code is not None and 0 <= event.code < 2**32:
                found[node_id, address] = event.code
    return found


def families(fleet: Fleet, xids: Xids) -> Iterator[Family]:
    shown = _shown(fleet, xids)
    for name, column, scale, unit in _SERIES:
        about = f"wavewatch's {column.rpartition('_')[0].replace('_', ' ')}, in {unit}."
        every, places = fleet.column(column), shown.cards if column.endswith(_OF_THE_CARD) else shown.own
        samples = Column(shown.labels, [every[place] for place in places], decimals_of(column), scale)
        yield Family(f"DCGM_FI_{name}", about, samples, "counter" if unit == "errors" else "gauge")
    total, used = fleet.column("memory_total_bytes"), fleet.column("memory_used_bytes")
    free = Column(shown.labels, [total[place] - used[place] for place in shown.own], 0, _MIB)
    yield Family("DCGM_FI_DEV_FB_FREE", "Device memory that is not in use, in MiB.", free)
    last = zip(shown.labels, shown.xids, strict=True)
    codes = ((f'{named},err_code="{code}"', code) for named, code in last if code is not None)
    yield Family("DCGM_FI_DEV_XID_ERRORS", "The latest Xid of the past day.", codes)


def _shown(fleet: Fleet, xids: Xids) -> _Shown:
    shown, first = _Shown([], [], [], []), 0
    for node in (each.hardware for each in fleet.nodes):
        of_node = labels(
            {
                "Hostname": node.name,
                "hostname": node.name,  # its spelling in newer releases
                "DCGM_FI_DRIVER_VERSION": node.nvidia_driver,
                "instance": node.name,  # dashboards choose the node by this
                "origin": node.origin,
            }
        )
        for place, (unit, uuid) in enumerate(zip(node.layout.units, node.uuids, strict=True), first):
            if unit.part is None:  # a card comes before its partitions
                card = place
            if unit.card.vendor == "nvidia" and (unit.part or not unit.card.partitions):
                named = f'UUID="{uuid}",' if uuid else ""
                shown.labels.append(f'gpu="{unit.card.index}",{named}{_labels(unit)},{of_node}')
                shown.own.append(place)
                shown.cards.append(card)
                shown.xids.append(xids.get((node.id, unit.card.pci_address)))
        first += len(node.uuids)
    return shown


@functools.lru_cache(maxsize=256)
def _labels(unit: Unit) -> str:
    card, part = unit.card, unit.part
    return labels(
        {
            "pci_bus_id": card.pci_address.upper().zfill(16),
            "device": f"nvidia{card.index}",
            "modelName": card.model,
            "GPU_I_PROFILE": part and part.name and part.name.rpartition(" ")[2],
            "GPU_I_ID": part and part.id,
        }
    )

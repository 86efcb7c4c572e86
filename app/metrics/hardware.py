"""What the series need of a node's inventory. It is kept from one scrape to the next."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from wavewatch.app.core.schema import Row
from wavewatch.app.metrics.exposition import escaped, labels
from wavewatch.app.nodes.service import labels_of


# The few fields of an Inventory that series need: the links between GPUs would cost most of the time.
class _Pool(msgspec.Struct, frozen=True, gc=False):
    kind: str
    size_bytes: int | None = None


class _Part(msgspec.Struct, frozen=True, gc=False):
    id: str
    name: str | None = None
    pools: tuple[_Pool, ...] = ()


class _Card(msgspec.Struct, frozen=True, gc=False):
    vendor: str
    pci_address: str
    index: int
    uuid: str | None = None
    model: str | None = None
    partitions: tuple[_Part, ...] = ()
    pools: tuple[_Pool, ...] = ()


class _Inventory(msgspec.Struct, gc=False):
    gpus: tuple[_Card, ...] = ()
    versions: dict[str, str] = {}


_DECODER = msgspec.json.Decoder(_Inventory)


class Unit(NamedTuple):
    """A card, or one of its partitions."""

    card: _Card  # without its UUID
    part: _Part | None
    memory_bytes: int | None
    info: str  # its vendor and model, as labels


class Layout(NamedTuple):
    """Most nodes share one. The tuples have an entry for each unit."""

    units: tuple[Unit, ...]
    labels: tuple[str, ...]  # to follow the node's
    addresses: tuple[str, ...]
    places: tuple[tuple[str, str | None], ...]  # the address and the partition


class Hardware(msgspec.Struct, gc=False):
    id: int
    name: str
    origin: str | None  # None if native
    named: str  # its name and origin, as labels
    labels: dict[str, str]
    agent_version: str | None
    nvidia_driver: str | None
    layout: Layout
    uuids: tuple[str, ...]  # of each unit's card, escaped, or empty


def hardware_of(row: Row) -> Hardware:
    inventory, origin = (
        _DECODER.decode(row.inventory or b"{}"),
        None if row.origin == "native" else row.origin,
    )
    return Hardware(
        id=row.id,
        name=row.name,
        origin=origin,
        named=labels({"node": row.name, "origin": origin}),
        labels=labels_of(row.labels),
        agent_version=inventory.versions.get("wavewatch"),
        nvidia_driver=inventory.versions.get("nvidia driver"),
        layout=_layout(tuple([msgspec.structs.replace(card, uuid=None) for card in inventory.gpus])),
        uuids=tuple([escaped(c.uuid or "") for c in inventory.gpus for _ in range(1 + len(c.partitions))]),
    )


@functools.lru_cache(maxsize=256)
def _layout(cards: tuple[_Card, ...]) -> Layout:
    units = tuple(_unit(card, part) for card in cards for part in (None, *card.partitions))
    return Layout(
        units,
        tuple(map(_labels, units)),
        tuple(unit.card.pci_address for unit in units),
        tuple((unit.card.pci_address, unit.part.id if unit.part else None) for unit in units),
    )


def _unit(card: _Card, part: _Part | None) -> Unit:
    info = labels({"vendor": card.vendor, "model": part.name if part else card.model})
    return Unit(card, part, _memory_bytes((part or card).pools), info)


def _labels(unit: Unit) -> str:
    partition = unit.part and (unit.part.id or "?")
    return "," + labels(
        {"gpu": unit.card.index, "pci_address": unit.card.pci_address, "partition": partition}
    )


def _memory_bytes(pools: Sequence[_Pool]) -> int | None:
    """The first pool only: the others can be views of the same memory."""
    size = next((pool.size_bytes for pool in pools if pool.kind in ("vram", "unified")), None)
    return size if size is None or 0 <= size < 2**64 else None

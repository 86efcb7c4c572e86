"""An inventory as named facts. A node's history, its drift, and the fleet's filters all come from these.

To add a fact, yield one more `Fact`. The search then has it too.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from wavewatch.model.topology import Gpu, Inventory

MODEL = "gpu model"
MOST_FACTS = 2000
_LONGEST = 120
_PLACEHOLDER = re.compile(r"(0x)?[0 -]*|(0x)?f{8,}|\[?(n/a|none|unknown|not (supported|specified))]?", re.I)


class Fact(NamedTuple):
    name: str
    value: str
    device: str = ""  # a PCI address or an adapter's name. Empty: it is of the whole node
    unique: bool = False  # no two devices share it, so nodes are not compared by it


class Change(NamedTuple):
    name: str
    before: str
    after: str
    devices: tuple[str, ...]


Known = Mapping[str, Mapping[str, str]]  # by device and name, the last value that was known


def facts_of(inventory: Inventory) -> list[Fact]:
    """What is unknown is left out."""
    return [_plain(fact) for fact in islice(_facts(inventory), MOST_FACTS) if fact.name and fact.value]


def _facts(inventory: Inventory) -> Iterator[Fact]:
    for name, version in inventory.versions.items():
        yield Fact("agent" if name == "wavewatch" else name, version)
    if inventory.gpus:  # none can also mean that the driver has not loaded yet
        yield Fact("gpu count", str(len(inventory.gpus)))
    for gpu in inventory.gpus:
        address = gpu.pci_address
        yield Fact(MODEL, gpu.model or "", address)
        yield Fact("serial number", serial_of(gpu) or "", address, unique=True)
        yield Fact("uuid", gpu.uuid or "", address, unique=True)
        for part, version in firmware_of(gpu).items():
            yield Fact(f"{part} firmware", version, address)
        yield from _links(gpu)
    for adapter in inventory.host.adapters if inventory.host else ():
        # A node has adapters of several models, whose firmware is not alike.
        kind = adapter.model or "adapter"
        yield Fact(f"{kind} firmware", adapter.firmware or "", adapter.name)
        yield Fact(f"{adapter.driver or kind} driver", adapter.driver_version or "", adapter.name)
        for port in (each for each in adapter.ports if each.rate_gbps):
            yield Fact(f"{port.link_layer or 'port'} rate".lower(), f"{port.rate_gbps:g} Gb/s", port.name)


def serial_of(gpu: Gpu) -> str | None:
    """Older agents give it as a property. A card without one can answer with zeros."""
    serial = (gpu.serial or gpu.properties.get("serial", "")).strip()
    return None if _PLACEHOLDER.fullmatch(serial) else serial[:_LONGEST]


def firmware_of(gpu: Gpu) -> dict[str, str]:
    return ({"vbios": gpu.properties["VBIOS"]} if "VBIOS" in gpu.properties else {}) | gpu.firmware


def _links(gpu: Gpu) -> Iterator[Fact]:
    address, links = gpu.pci_address, [each for each in gpu.links[:128] if not each.indirect]
    slot = next((each for each in links if each.kind == "pcie" and each.count > 1), None)
    if slot:  # a count of 1 is also what a backend gives for an unknown width
        if gpu.firmware or gpu.vendor != "nvidia":  # older agents give the card's maximum instead
            yield Fact("pcie width", f"x{slot.count}", address)
        if rate := slot.bandwidth_bytes_per_s:
            yield Fact("pcie lane speed", f"{min(rate // slot.count, 10**12) / 1e9:.1f} GB/s", address)
    for kind in dict.fromkeys(each.kind for each in links if each.kind != "pcie"):
        alike = [each for each in links if each.kind == kind]
        if all(each.active is not None for each in alike):
            yield Fact(f"{kind} links up", str(sum(each.count for each in alike if each.active)), address)
            yield Fact(f"{kind} links down", str(sum(e.count for e in alike if not e.active)), address)


def _plain(fact: Fact) -> Fact:
    """A filter reads NAME=VALUE,NAME=VALUE, so those signs are replaced."""
    text = fact.name + fact.value
    if len(text) <= _LONGEST and "," not in text and "=" not in text:
        return fact
    name, value = (each[:_LONGEST].replace(",", ";") for each in fact[:2])
    return fact._replace(name=name.replace("=", " "), value=value)


def changes_since(known: Known, facts: Sequence[Fact]) -> list[Change]:
    """The same change of several devices is one. A value that is known for the first time is none."""
    devices: dict[tuple[str, str, str], list[str]] = {}
    for device, values in remembered({}, facts).items():
        for name, value in values.items():
            if (before := known.get(device, {}).get(name, value)) != value:
                devices.setdefault((name, before, value), []).append(device)
    return [Change(*change, tuple(filter(None, which))) for change, which in devices.items()]


def remembered(known: Known, facts: Sequence[Fact]) -> Known:
    """A value that has become unknown is kept, so that it can be compared when it comes back."""
    too_many = sum(map(len, known.values())) > 2 * MOST_FACTS
    merged = {} if too_many else {device: dict(values) for device, values in known.items()}
    for fact in facts:
        merged.setdefault(fact.device, {})[fact.name] = fact.value
    return merged

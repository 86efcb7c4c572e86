"""The kinds of machine. Those with gfx1250 and Xe3p GPUs have plausible sizes, not measured ones."""

import hashlib
import uuid
from dataclasses import dataclass, replace

from wavewatch import __version__
from wavewatch.model.common import Vendor
from wavewatch.model.topology import (
    Capability,
    Gpu,
    Inventory,
    Link,
    MemoryPool,
    NumaNode,
    Partition,
    PoolRole,
)

GIB = 2**30
_BUSES = (0x18, 0x2A, 0x3A, 0x5D, 0x9A, 0xAB, 0xBA, 0xDB)
_HOST_BYTES = 1024 * GIB
_HOST_ROLES: tuple[tuple[PoolRole, ...], ...] = (("fine",), ("fine", "kernarg"), ("coarse",))
_DETECTION = {"nvidia": "GPM counters", "amd": "memory activity and resident waves", "intel": "queues"}


@dataclass(frozen=True)
class Shape:
    name: str
    vendor: Vendor
    model: str
    architecture: str
    cards: int
    compute_units: int
    lanes: int
    waves_per_unit: int
    memory_bytes: int
    idle_watts: float
    limit_watts: float
    core_mhz: float
    memory_mhz: float
    partitions: int = 0
    clusters: bool = False

    @property
    def ranks_per_card(self) -> int:
        return self.partitions or 1

    @property
    def ranks(self) -> int:
        return self.cards * self.ranks_per_card


_H100 = Shape(
    name="h100",
    vendor="nvidia",
    model="NVIDIA H100 80GB HBM3",
    architecture="sm_90",
    cards=8,
    compute_units=132,
    lanes=32,
    waves_per_unit=64,
    memory_bytes=81_559 * 2**20,
    idle_watts=113,
    limit_watts=700,
    core_mhz=1980,
    memory_mhz=2619,
    clusters=True,
)
_MI300X = Shape(
    name="mi300x",
    vendor="amd",
    model="AMD Instinct MI300X",
    architecture="gfx942",
    cards=8,
    compute_units=304,
    lanes=64,
    waves_per_unit=32,
    memory_bytes=192 * GIB,
    idle_watts=140,
    limit_watts=750,
    core_mhz=2100,
    memory_mhz=1300,
)
_GFX1250 = Shape(
    name="gfx1250",
    vendor="amd",
    model="AMD gfx1250",
    architecture="gfx1250",
    cards=4,
    compute_units=256,
    lanes=32,
    waves_per_unit=64,
    memory_bytes=432 * GIB,
    idle_watts=210,
    limit_watts=1400,
    core_mhz=2200,
    memory_mhz=2000,
    clusters=True,
)
_XE3P = Shape(
    name="xe3p",
    vendor="intel",
    model="Intel Xe3p",
    architecture="Xe3p_XPC",
    cards=4,
    compute_units=32,
    lanes=16,
    waves_per_unit=64,
    memory_bytes=160 * GIB,
    idle_watts=45,
    limit_watts=350,
    core_mhz=2400,
    memory_mhz=1200,
)
_PARTITIONED = replace(_MI300X, name="mi300x-dpx", partitions=2)
SHAPES = {shape.name: shape for shape in (_H100, _MI300X, _PARTITIONED, _GFX1250, _XE3P)}


def digest(*parts: object) -> int:
    """128 bits that are the same in every run, unlike hash()."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=16).digest(), "big")


def pci_address(index: int) -> str:
    return f"0000:{_BUSES[index]:02x}:00.0"


def gpu_uuid(vendor: Vendor, node: str, index: int) -> str | None:
    bits = digest(node, index)
    return {"nvidia": f"GPU-{uuid.UUID(int=bits)}", "amd": f"GPU-{bits >> 64:016x}"}.get(vendor)


def inventory(shape: Shape, node: str, debugger: bool = True) -> Inventory:
    return Inventory(
        origin="simulated",
        gpus=tuple(_gpu(shape, node, index, debugger) for index in range(shape.cards)),
        numa_nodes=(_numa_node(shape, 0), _numa_node(shape, 1)),
        versions={"wavewatch": __version__},
    )


def _gpu(shape: Shape, node: str, index: int, debugger: bool) -> Gpu:
    numa_node = 2 * index // shape.cards
    host = Link(
        kind="pcie", peer=f"numa:{numa_node}", count=16, bandwidth_bytes_per_s=63 * 10**9, active=True
    )
    detection = Capability(
        name="hang-detection", available=True, detail=f"from simulated {_DETECTION[shape.vendor]}"
    )
    return Gpu(
        vendor=shape.vendor,
        pci_address=pci_address(index),
        index=index,
        uuid=gpu_uuid(shape.vendor, node, index),
        model=shape.model,
        architecture=shape.architecture,
        compute_units=shape.compute_units,
        lanes_per_wave=shape.lanes,
        numa_node=numa_node,
        hive=f"{digest(node) >> 64:016x}" if shape.vendor == "amd" else None,
        partitions=tuple(_partition(shape, index, number) for number in range(shape.partitions)),
        pools=_pools(shape, shape.memory_bytes),
        links=(host, *_peer_links(shape, index)),
        capabilities=(detection, _capture(shape, debugger)),
        properties={"multi-queue engines": "bcs ccs"} if shape.vendor == "intel" else {},
    )


def _capture(shape: Shape, debugger: bool) -> Capability:
    if debugger:
        return Capability(name="capture", available=True, detail="simulated")
    tool = "cuda-gdb" if shape.vendor == "nvidia" else "rocgdb"
    remedy = f"Install {tool}, or name it with --debugger."
    return Capability(name="capture", available=False, detail=f"{tool} is not found", remedy=remedy)


def _partition(shape: Shape, index: int, number: int) -> Partition:
    return Partition(
        id=str(number),
        name=f"renderD{128 + 8 * index + number}",
        compute_units=shape.compute_units // shape.partitions,
        pools=_pools(shape, shape.memory_bytes // shape.partitions),
    )


def _pools(shape: Shape, size: int) -> tuple[MemoryPool, ...]:
    vram = MemoryPool(name="vram", kind="vram", size_bytes=size)
    if shape.vendor == "nvidia":
        return vram, MemoryPool(name="bar1", kind="bar", size_bytes=128 * GIB)
    if shape.vendor == "intel":
        return vram, MemoryPool(name="system", kind="host", size_bytes=2 * _HOST_BYTES)
    view = replace(vram, granule_bytes=4096, allocatable=True)
    views = replace(view, name="coarse", roles=("coarse",)), replace(view, name="fine", roles=("fine",))
    return vram, *views, MemoryPool(name="lds", kind="lds", size_bytes=65_536, allocatable=False)


def _peer_links(shape: Shape, index: int) -> tuple[Link, ...]:
    if shape.vendor == "nvidia":
        return (Link(kind="nvlink", peer="switch", count=18, active=True),)
    peers = [other for other in range(shape.cards) if other != index and shape.vendor == "amd"]
    return tuple(
        Link(kind="xgmi", peer=pci_address(peer), bandwidth_bytes_per_s=64 * 10**9, active=True, weight=15)
        for peer in peers
    )


def _numa_node(shape: Shape, number: int) -> NumaNode:
    first = 56 * number
    node = NumaNode(
        id=number, cpus=f"{first}-{first + 55},{first + 112}-{first + 167}", memory_bytes=_HOST_BYTES
    )
    if shape.vendor != "amd":
        return node
    bank = MemoryPool(
        name="system", kind="host", size_bytes=_HOST_BYTES, granule_bytes=4096, allocatable=True
    )
    pools = tuple(replace(bank, name=roles[-1], roles=roles) for roles in _HOST_ROLES)
    return replace(node, pools=pools, fine_region=replace(bank, roles=("fine",)))

"""The HSA runtime's memory pools, and which of them a program would pick for each role."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wavewatch.model.topology import MemoryPool, NumaNode, PoolRole

GLOBAL_SEGMENT, GROUP_SEGMENT = 0, 3
KERNARG, FINE, COARSE, EXTENDED_FINE = 1, 2, 4, 8
HOST_ROLES: tuple[PoolRole, ...] = ("coarse", "fine", "kernarg")
_FLAGS: dict[PoolRole, int] = {
    "coarse": COARSE,
    "fine": FINE,
    "extended-fine": EXTENDED_FINE,
    "kernarg": KERNARG,
}


class HsaPool(NamedTuple):
    """A pool or a region, as the runtime describes it."""

    segment: int | None
    flags: int = 0
    size_bytes: int | None = None
    allocatable: bool | None = None
    accessible_by_all: bool | None = None
    granule_bytes: int | None = None


def device_pools(pools: Sequence[HsaPool]) -> tuple[MemoryPool, ...]:
    return tuple(
        replace(
            _pool(f"pool {number}", "vram" if pool.segment == GLOBAL_SEGMENT else "lds", pool),
            roles=tuple(role for role, flag in _FLAGS.items() if pool.flags & flag),
        )
        for number, pool in enumerate(pools, 1)
        if pool.segment in (GLOBAL_SEGMENT, GROUP_SEGMENT)
    )


def numa_node(number: int, pools: Sequence[HsaPool], regions: Sequence[HsaPool] | None) -> NumaNode:
    """Each role goes to one pool. `regions` is None where the source does not list them."""
    usable = [i for i, pool in enumerate(pools) if _usable(pool) and pool.accessible_by_all]
    picks: dict[PoolRole, int] = {}
    for role in HOST_ROLES:
        fitting = [i for i in usable if pools[i].flags & _FLAGS[role]]
        if role == "fine":  # kernarg memory is fine-grained too, but uncached: the last resort
            fitting.sort(key=lambda i: pools[i].flags & KERNARG)
        if fitting:
            picks[role] = fitting[0]
    listed = tuple(
        replace(_pool(f"pool {i + 1}", "host", pool), roles=tuple(r for r in picks if picks[r] == i))
        for i, pool in enumerate(pools)
    )
    fine_regions = [
        replace(_pool(f"region {i}", "host", region), roles=("fine",))
        for i, region in enumerate(regions or (), 1)
        if _usable(region) and region.flags & FINE
    ]
    lacking = [f"{role} pool" for role in HOST_ROLES if role not in picks]
    lacking += ["fine region"] if regions is not None and not fine_regions else []
    return NumaNode(
        id=number,
        memory_bytes=max((pool.size_bytes or 0 for pool in pools), default=0) or None,
        pools=listed,
        fine_region=fine_regions[0] if fine_regions else None,
        warnings=tuple(missing_role(number, each) for each in lacking),
    )


def missing_role(number: int, what: str) -> str:
    return (
        f"NUMA node {number} has no {what}, so a runtime that needs one for the GPUs near it fails to start"
    )


def _usable(pool: HsaPool) -> bool:
    return pool.segment == GLOBAL_SEGMENT and bool(pool.allocatable)


def _pool(name: str, kind: str, pool: HsaPool) -> MemoryPool:
    return MemoryPool(
        name=name,
        kind=kind,
        size_bytes=pool.size_bytes,
        granule_bytes=pool.granule_bytes or None,
        allocatable=pool.allocatable,
    )

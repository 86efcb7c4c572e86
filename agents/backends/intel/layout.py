"""What the query ioctl says a card is made of."""

from collections import Counter
from dataclasses import dataclass, field

from wavewatch.agents.backends.intel.driver import Driver
from wavewatch.formats.intel import query
from wavewatch.model.topology import ClockCorrelation, MemoryPool, Partition

_ENGINE_KINDS = {
    query.DRM_XE_ENGINE_CLASS_RENDER: "render",
    query.DRM_XE_ENGINE_CLASS_COPY: "copy",
    query.DRM_XE_ENGINE_CLASS_VIDEO_DECODE: "video",
    query.DRM_XE_ENGINE_CLASS_VIDEO_ENHANCE: "video-enhance",
    query.DRM_XE_ENGINE_CLASS_COMPUTE: "compute",
}
_Masks = dict[tuple[int, int], int]


@dataclass(frozen=True)
class Layout:
    ip_version: tuple[int, int, int] | None = None
    xe_cores: int | None = None
    pools: tuple[MemoryPool, ...] = ()
    tiles: tuple[Partition, ...] = ()
    clock: ClockCorrelation | None = None
    properties: dict[str, str] = field(default_factory=dict)


def memory_regions(driver: Driver) -> dict[str, query.MemRegion]:
    """By the names that fdinfo has for them."""
    regions = driver.listed(query.DRM_XE_DEVICE_QUERY_MEM_REGIONS, query.MemRegion)
    vram = [region for region in regions if region.mem_class == query.DRM_XE_MEM_REGION_CLASS_VRAM]
    system = [region for region in regions if region.mem_class != query.DRM_XE_MEM_REGION_CLASS_VRAM]
    named = {f"vram{index}": region for index, region in enumerate(vram)}
    return named | ({"system": system[0]} if system else {})


def ask_layout(driver: Driver) -> Layout:
    gts = driver.listed(query.DRM_XE_DEVICE_QUERY_GT_LIST, query.Gt)
    main = [gt for gt in gts if gt.type == query.DRM_XE_QUERY_GT_TYPE_MAIN]
    engines = [each.instance for each in driver.listed(query.DRM_XE_DEVICE_QUERY_ENGINES, query.Engine)]
    regions, masks = memory_regions(driver), driver.masks()
    pools = {name: _pool(name, region, "vram0" in regions) for name, region in regions.items()}
    tiles = tuple(
        Partition(
            id=str(gt.tile_id),
            name=f"tile {gt.tile_id}",
            compute_units=_cores(masks, gt) or None,
            pools=tuple(pools[name] for name, r in regions.items() if gt.near_mem_regions >> r.instance & 1),
        )
        for gt in main
    )
    version = next(
        ((gt.ip_ver_major, gt.ip_ver_minor, gt.ip_ver_rev) for gt in main if gt.ip_ver_major), None
    )
    config = driver.listed(query.DRM_XE_DEVICE_QUERY_CONFIG, query.ConfigValue)
    kinds = Counter(_ENGINE_KINDS.get(engine.engine_class, "other") for engine in engines)
    guc = driver.guc_interface()
    properties = {
        "graphics IP": version and "{}.{}.{}".format(*version),
        "execution units": sum(_cores(masks, gt) * _units_per_core(masks, gt) for gt in main),
        "engines": ", ".join(f"{number} {kind}" for kind, number in sorted(kinds.items())),
        "CPU-visible VRAM bytes": sum(r.cpu_visible_size for name, r in regions.items() if name != "system"),
        "address bits": next((each.value for each in config[query.DRM_XE_QUERY_CONFIG_VA_BITS :]), None),
        "GuC interface": None if guc is None else f"{guc.major_ver}.{guc.minor_ver}.{guc.patch_ver}",
    }
    return Layout(
        ip_version=version,
        xe_cores=sum(_cores(masks, gt) for gt in main) or None,
        pools=tuple(pools.values()),
        tiles=tiles if len(tiles) > 1 else (),
        clock=_clock(driver, engines, main[0]) if main else None,
        properties={name: str(value) for name, value in properties.items() if value},
    )


def _pool(name: str, region: query.MemRegion, discrete: bool) -> MemoryPool:
    kind = "vram" if name != "system" else "host" if discrete else "unified"
    return MemoryPool(
        name=name, kind=kind, size_bytes=region.total_size or None, granule_bytes=region.min_page_size or None
    )


def _cores(masks: _Masks, gt: query.Gt) -> int:
    return _bits(masks, gt, query.DRM_XE_TOPO_DSS_GEOMETRY, query.DRM_XE_TOPO_DSS_COMPUTE)


def _units_per_core(masks: _Masks, gt: query.Gt) -> int:
    return _bits(masks, gt, query.DRM_XE_TOPO_EU_PER_DSS, query.DRM_XE_TOPO_SIMD16_EU_PER_DSS)


def _bits(masks: _Masks, gt: query.Gt, one: int, other: int) -> int:
    return (masks.get((gt.gt_id, one), 0) | masks.get((gt.gt_id, other), 0)).bit_count()


def _clock(driver: Driver, engines: list[query.EngineInstance], gt: query.Gt) -> ClockCorrelation | None:
    engine = next((each for each in engines if each.gt_id == gt.gt_id), None)
    sample = None if engine is None else driver.cycles(engine)
    if sample is None:
        return None
    return ClockCorrelation(
        gpu_ticks=str(sample.engine_cycles),
        host_ns=str(sample.cpu_timestamp + sample.cpu_delta // 2),  # the middle of the register's read
        gpu_frequency_hz=gt.reference_clock or None,
    )

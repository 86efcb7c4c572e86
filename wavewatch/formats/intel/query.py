"""The layouts of DRM_IOCTL_XE_DEVICE_QUERY and its replies, with the names of the kernel's xe_drm.h."""

from ctypes import Structure, c_int32, c_uint16, c_uint32, c_uint64, sizeof
from typing import TypeVar

from wavewatch.formats.errors import FormatError

DRM_IOCTL_XE_DEVICE_QUERY = 0xC0286440
DRM_XE_DEVICE_QUERY_ENGINES = 0
DRM_XE_DEVICE_QUERY_MEM_REGIONS = 1
DRM_XE_DEVICE_QUERY_CONFIG = 2
DRM_XE_DEVICE_QUERY_GT_LIST = 3
DRM_XE_DEVICE_QUERY_GT_TOPOLOGY = 5
DRM_XE_DEVICE_QUERY_ENGINE_CYCLES = 6
DRM_XE_DEVICE_QUERY_UC_FW_VERSION = 7

DRM_XE_ENGINE_CLASS_RENDER = 0
DRM_XE_ENGINE_CLASS_COPY = 1
DRM_XE_ENGINE_CLASS_VIDEO_DECODE = 2
DRM_XE_ENGINE_CLASS_VIDEO_ENHANCE = 3
DRM_XE_ENGINE_CLASS_COMPUTE = 4
DRM_XE_MEM_REGION_CLASS_VRAM = 1
DRM_XE_QUERY_CONFIG_VA_BITS = 3
DRM_XE_QUERY_GT_TYPE_MAIN = 0
DRM_XE_TOPO_DSS_GEOMETRY = 1
DRM_XE_TOPO_DSS_COMPUTE = 2
DRM_XE_TOPO_EU_PER_DSS = 4
DRM_XE_TOPO_SIMD16_EU_PER_DSS = 5
XE_QUERY_UC_TYPE_GUC_SUBMISSION = 0

_Record = TypeVar("_Record", bound=Structure)


class DeviceQuery(Structure):
    _fields_ = (
        ("extensions", c_uint64),
        ("query", c_uint32),
        ("size", c_uint32),
        ("data", c_uint64),
        ("reserved", c_uint64 * 2),
    )


class Count(Structure):
    """Comes before the records of a list."""

    _fields_ = (("count", c_uint32), ("pad", c_uint32))


class EngineInstance(Structure):
    _fields_ = (
        ("engine_class", c_uint16),
        ("engine_instance", c_uint16),
        ("gt_id", c_uint16),
        ("pad", c_uint16),
    )


class Engine(Structure):
    _fields_ = (("instance", EngineInstance), ("reserved", c_uint64 * 3))


class MemRegion(Structure):
    _fields_ = (
        ("mem_class", c_uint16),
        ("instance", c_uint16),
        ("min_page_size", c_uint32),
        ("total_size", c_uint64),
        ("used", c_uint64),
        ("cpu_visible_size", c_uint64),
        ("cpu_visible_used", c_uint64),
        ("reserved", c_uint64 * 6),
    )


class ConfigValue(Structure):
    _fields_ = (("value", c_uint64),)


class Gt(Structure):
    _fields_ = (
        ("type", c_uint16),
        ("tile_id", c_uint16),
        ("gt_id", c_uint16),
        ("pad", c_uint16 * 3),
        ("reference_clock", c_uint32),
        ("near_mem_regions", c_uint64),
        ("far_mem_regions", c_uint64),
        ("ip_ver_major", c_uint16),
        ("ip_ver_minor", c_uint16),
        ("ip_ver_rev", c_uint16),
        ("pad2", c_uint16),
        ("reserved", c_uint64 * 7),
    )


class TopologyMask(Structure):
    _fields_ = (("gt_id", c_uint16), ("type", c_uint16), ("num_bytes", c_uint32))


class EngineCycles(Structure):
    _fields_ = (
        ("eci", EngineInstance),
        ("clockid", c_int32),
        ("width", c_uint32),
        ("engine_cycles", c_uint64),
        ("cpu_timestamp", c_uint64),
        ("cpu_delta", c_uint64),
    )


class FirmwareVersion(Structure):
    _fields_ = (
        ("uc_type", c_uint16),
        ("pad", c_uint16),
        ("branch_ver", c_uint32),
        ("major_ver", c_uint32),
        ("minor_ver", c_uint32),
        ("patch_ver", c_uint32),
        ("pad2", c_uint32),
        ("reserved", c_uint64),
    )


def one(kind: type[_Record], reply: bytes, offset: int = 0) -> _Record:
    if offset + sizeof(kind) > len(reply):
        raise FormatError(f"the driver's reply of {len(reply)} bytes has no {kind.__name__} at {offset}")
    return kind.from_buffer_copy(reply, offset)


def listed(kind: type[_Record], reply: bytes) -> list[_Record]:
    offsets = (sizeof(Count) + index * sizeof(kind) for index in range(one(Count, reply).count))
    return [one(kind, reply, offset) for offset in offsets]


def masks(reply: bytes) -> dict[tuple[int, int], int]:
    """By GT and type."""
    found, offset = {}, 0
    while offset < len(reply):
        head = one(TopologyMask, reply, offset)
        start = offset + sizeof(TopologyMask)
        offset = start + head.num_bytes
        if offset > len(reply):
            raise FormatError(f"the driver's reply of {len(reply)} bytes ends inside the mask at {start}")
        found[head.gt_id, head.type] = int.from_bytes(reply[start:offset], "little")
    return found

"""The part of the HSA runtime's interface that the probe uses, under the names of its headers."""

import ctypes
from typing import Any, NamedTuple

Handle = ctypes.c_uint64  # agents, pools and regions are structs of one such field, passed by value
Status = ctypes.c_int
Callback = ctypes.CFUNCTYPE(Status, Handle, ctypes.c_void_p)
_U32, _SIZE, _BOOL, _NAME = ctypes.c_uint32, ctypes.c_size_t, ctypes.c_bool, ctypes.c_char * 64
_GET_INFO = (Handle, ctypes.c_int, ctypes.c_void_p)
_ITERATE = (Handle, Callback, ctypes.c_void_p)


class Attribute(NamedTuple):
    number: int
    kind: Any  # the ctypes type of its value


FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "hsa_init": (),
    "hsa_status_string": (Status, ctypes.POINTER(ctypes.c_char_p)),
    "hsa_iterate_agents": (Callback, ctypes.c_void_p),
    "hsa_agent_get_info": _GET_INFO,
    "hsa_agent_iterate_regions": _ITERATE,
    "hsa_region_get_info": _GET_INFO,
    "hsa_amd_agent_iterate_memory_pools": _ITERATE,
    "hsa_amd_memory_pool_get_info": _GET_INFO,
}

HSA_STATUS_SUCCESS = 0
HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008  # also what it answers where there is no driver
HSA_DEVICE_TYPE_CPU = 0
HSA_DEVICE_TYPE_GPU = 1

HSA_AGENT_INFO_DEVICE = Attribute(17, _U32)
HSA_AMD_AGENT_INFO_DRIVER_NODE_ID = Attribute(0xA004, _U32)
HSA_AMD_AGENT_INFO_BDFID = Attribute(0xA006, _U32)
HSA_AMD_AGENT_INFO_PRODUCT_NAME = Attribute(0xA009, _NAME)
HSA_AMD_AGENT_INFO_DOMAIN = Attribute(0xA00F, _U32)
HSA_AMD_AGENT_INFO_DRIVER_UID = Attribute(0xA112, _U32)

HSA_AMD_MEMORY_POOL_INFO_SEGMENT = Attribute(0, _U32)
HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = Attribute(1, _U32)
HSA_AMD_MEMORY_POOL_INFO_SIZE = Attribute(2, _SIZE)
HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = Attribute(5, _BOOL)
HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE = Attribute(6, _SIZE)
HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL = Attribute(15, _BOOL)

HSA_REGION_INFO_SEGMENT = Attribute(0, _U32)
HSA_REGION_INFO_GLOBAL_FLAGS = Attribute(1, _U32)
HSA_REGION_INFO_SIZE = Attribute(2, _SIZE)
HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED = Attribute(5, _BOOL)
HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE = Attribute(6, _SIZE)

"""Asks the HSA runtime for its agents and their memory. Runs in the probe, and creates no queue."""

import ctypes
from functools import partial
from typing import Any

from wavewatch.agents.backends.amd import hsa_abi as abi
from wavewatch.agents.backends.amd.report import HsaAgent
from wavewatch.agents.backends.amd.rocm import rocm_folders
from wavewatch.formats.amd import kfd
from wavewatch.formats.amd.pools import HsaPool

_LIBRARY = "libhsa-runtime64.so.1"
_ANSWER_BYTES = 256  # a query takes no size, so leave room for a runtime that writes more


class HsaUnavailable(Exception):
    """The message says why."""


def list_agents() -> tuple[HsaAgent, ...]:
    library = _load()
    _check(library, "hsa_init", library.hsa_init())
    agents = tuple(filter(None, (_agent(library, each) for each in _list(library, "hsa_iterate_agents"))))
    if not agents:
        raise HsaUnavailable("the HSA runtime lists no agent")
    return agents


def _load() -> ctypes.CDLL:
    installed = [str(file) for folder in rocm_folders() for file in folder.glob(f"lib/{_LIBRARY}")]
    reasons = []
    for path in (*installed, _LIBRARY):
        try:
            library = ctypes.CDLL(path)
            for name, arguments in abi.FUNCTIONS.items():
                function = getattr(library, name)
                function.argtypes, function.restype = arguments, abi.Status
        except (OSError, AttributeError) as error:
            reasons.append(str(error))
        else:
            return library
    absent = reasons[0].startswith(f"{_LIBRARY}: cannot open")
    raise HsaUnavailable(
        "the HSA runtime is not installed" if absent else f"the HSA runtime does not load: {reasons[0]}"
    )


def _check(library: ctypes.CDLL, function: str, status: int) -> None:
    if status == abi.HSA_STATUS_ERROR_OUT_OF_RESOURCES:
        raise HsaUnavailable(
            f"{function} failed: the HSA runtime cannot open /dev/kfd, or is out of resources"
        )
    if status != abi.HSA_STATUS_SUCCESS:
        text = ctypes.c_char_p()
        library.hsa_status_string(status, ctypes.byref(text))
        raise HsaUnavailable(
            f"{function} failed: {(text.value or b'').decode(errors='replace') or hex(status)}"
        )


def _list(library: ctypes.CDLL, function: str, *owner: int) -> list[int]:
    handles: list[int] = []

    def add(handle: int, _data: object) -> int:
        handles.append(handle)
        return abi.HSA_STATUS_SUCCESS

    _check(library, function, getattr(library, function)(*owner, abi.Callback(add), None))
    return handles


def _ask(function: Any, handle: int, attribute: abi.Attribute) -> Any:
    """None where this version of the runtime, or this kind of agent, has no such attribute."""
    answer = ctypes.create_string_buffer(_ANSWER_BYTES)
    if function(handle, attribute.number, answer) != abi.HSA_STATUS_SUCCESS:
        return None
    return attribute.kind.from_buffer(answer).value


def _agent(library: ctypes.CDLL, handle: int) -> HsaAgent | None:
    ask = partial(_ask, library.hsa_agent_get_info, handle)
    device, location = ask(abi.HSA_AGENT_INFO_DEVICE), ask(abi.HSA_AMD_AGENT_INFO_BDFID)
    if device not in (abi.HSA_DEVICE_TYPE_CPU, abi.HSA_DEVICE_TYPE_GPU):
        return None
    domain = ask(abi.HSA_AMD_AGENT_INFO_DOMAIN) or 0
    return HsaAgent(
        is_gpu=device == abi.HSA_DEVICE_TYPE_GPU,
        node=ask(abi.HSA_AMD_AGENT_INFO_DRIVER_NODE_ID),
        gpu_id=ask(abi.HSA_AMD_AGENT_INFO_DRIVER_UID) or None,
        pci_address=None if location is None else kfd.pci_address(domain, location),
        product=(ask(abi.HSA_AMD_AGENT_INFO_PRODUCT_NAME) or b"").decode(errors="replace").strip() or None,
        pools=tuple(
            _pool(library, each) for each in _list(library, "hsa_amd_agent_iterate_memory_pools", handle)
        ),
        regions=tuple(_region(library, each) for each in _list(library, "hsa_agent_iterate_regions", handle)),
    )


def _pool(library: ctypes.CDLL, handle: int) -> HsaPool:
    ask = partial(_ask, library.hsa_amd_memory_pool_get_info, handle)
    return HsaPool(
        segment=ask(abi.HSA_AMD_MEMORY_POOL_INFO_SEGMENT),
        flags=ask(abi.HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS) or 0,
        size_bytes=ask(abi.HSA_AMD_MEMORY_POOL_INFO_SIZE),
        allocatable=ask(abi.HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED),
        accessible_by_all=ask(abi.HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL),
        granule_bytes=ask(abi.HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE),
    )


def _region(library: ctypes.CDLL, handle: int) -> HsaPool:
    ask = partial(_ask, library.hsa_region_get_info, handle)
    return HsaPool(
        segment=ask(abi.HSA_REGION_INFO_SEGMENT),
        flags=ask(abi.HSA_REGION_INFO_GLOBAL_FLAGS) or 0,
        size_bytes=ask(abi.HSA_REGION_INFO_SIZE),
        allocatable=ask(abi.HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED),
        granule_bytes=ask(abi.HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE),
    )

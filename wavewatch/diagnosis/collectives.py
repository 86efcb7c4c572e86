"""Kernels that wait for a peer by design."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

COLLECTIVES = (
    "*nccl*Kernel*",
    "*ncclDevFunc_*",
    "*ncclFunction_*",
    "*rccl*Kernel*",
    "*mscclKernel*",
    "*mscclpp*",
    "*nvshmem*",
    "*rocshmem*",
    "*deep_ep::*",
    "*cross_device_reduce_*",
    "*oneccl_*",
)


def find_collective(names: Iterable[str | None], patterns: Sequence[str]) -> str | None:
    return next((name for name in names if name and any(fnmatchcase(name, each) for each in patterns)), None)

"""AMD GPUs: sysfs for topology and activity, the HSA runtime for pools, rocgdb for the waves."""

from wavewatch.agents.backends.amd.sysfs import Sysfs
from wavewatch.agents.backends.contract import Backend, BackendOff, Options


def start(options: Options) -> Backend:
    sysfs = Sysfs(options.root)
    if not sysfs.node_numbers() and not sysfs.cards():
        raise BackendOff("the amdgpu driver is not loaded, or has no GPU")
    from wavewatch.agents.backends.amd.backend import AmdBackend

    return AmdBackend(sysfs, options)

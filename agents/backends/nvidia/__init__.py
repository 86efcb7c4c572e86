"""NVIDIA GPUs: NVML for the counters, cuda-gdb for the waves."""

from pathlib import Path

from wavewatch.agents.backends.contract import Backend, BackendOff, Options


def start(options: Options) -> Backend:
    if options.root != Path("/"):
        raise BackendOff("NVIDIA GPUs are read through the driver's library, which a saved tree lacks")
    import pynvml

    from wavewatch.agents.backends.nvidia.backend import NvidiaBackend

    return NvidiaBackend(pynvml, options)

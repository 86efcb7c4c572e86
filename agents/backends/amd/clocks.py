"""Reads each GPU's counter together with the host's clock. Runs in the probe."""

import ctypes
import fcntl
import os
import time
from collections.abc import Sequence

from wavewatch.model.topology import ClockCorrelation

DEVICE = "/dev/kfd"
GET_CLOCK_COUNTERS = 0xC0284B05
_GAP_S = 0.2
_ATTEMPTS = 5


class ClockCounters(ctypes.Structure):
    """struct kfd_ioctl_get_clock_counters_args. Its frequency is the system counter's, not the GPU's."""

    _fields_ = (
        ("gpu_clock_counter", ctypes.c_uint64),
        ("cpu_clock_counter", ctypes.c_uint64),  # CLOCK_MONOTONIC_RAW, in ns
        ("system_clock_counter", ctypes.c_uint64),
        ("system_clock_freq", ctypes.c_uint64),
        ("gpu_id", ctypes.c_uint32),
        ("pad", ctypes.c_uint32),
    )


def correlate(gpu_ids: Sequence[int], device: str = DEVICE) -> dict[int, ClockCorrelation]:
    if not gpu_ids:
        return {}
    handle = os.open(device, os.O_RDWR)
    try:
        first = [_sample(handle, gpu_id) for gpu_id in gpu_ids]
        time.sleep(_GAP_S)
        second = [_sample(handle, gpu_id) for gpu_id in gpu_ids]
    finally:
        os.close(handle)
    pairs = zip(gpu_ids, first, second, strict=True)
    return {gpu_id: _correlation(before, after) for gpu_id, before, after in pairs if before and after}


def _sample(handle: int, gpu_id: int) -> tuple[int, int] | None:
    for _ in range(_ATTEMPTS):
        counters = ClockCounters(gpu_id=gpu_id)
        try:
            fcntl.ioctl(handle, GET_CLOCK_COUNTERS, counters)
        except (InterruptedError, BlockingIOError):
            continue
        except OSError:
            return None
        # For an id that it does not know, the driver succeeds with a counter of 0.
        sample = (counters.gpu_clock_counter, counters.cpu_clock_counter)
        return sample if all(sample) else None
    return None


def _correlation(before: tuple[int, int], after: tuple[int, int]) -> ClockCorrelation:
    ticks, nanoseconds = after[0] - before[0], after[1] - before[1]
    # The two clocks are read microseconds apart, so further digits would be noise.
    rate = round(ticks * 10**9 // nanoseconds, -4) if ticks > 0 and nanoseconds > 0 else None
    return ClockCorrelation(gpu_ticks=str(after[0]), host_ns=str(after[1]), gpu_frequency_hz=rate)

"""Tells from an NVIDIA GPU's counters whether it works, or is only busy."""

from typing import NamedTuple

from wavewatch.model.pulse import Activity, Gauges

# On an H100, each hung kernel that we know stays well below all three, and each working one is far above one.
_ARITHMETIC_PER_ACTIVE_UNIT = 0.5
_INTEGER = 5.0
_DRAM = 0.1
_NO_GAP = 99.9995
_NO_GAP_BUT_TIME_SLICES = 99.0
_IDLE = 0.001
_POWER_SWING = 0.05


class Judgement(NamedTuple):
    activity: Activity
    evidence: str


INCONSISTENT = Judgement("unknown", "the counters are inconsistent: they read 0 at full utilisation")


def judge_counters(gauges: Gauges, busy_processes: int) -> Judgement | None:
    """From GPM counters that cover a whole interval. None where they are missing."""
    engine, units, dram = (
        gauges.engine_active_percent,
        gauges.compute_units_active_percent,
        gauges.dram_percent,
    )
    if engine is None or units is None or dram is None:
        return None
    if engine < _IDLE:
        # After some faults, and while a profiler holds them, the counters read 0 under full load.
        frozen = engine == 0 and (gauges.utilization_percent or 0) >= 99
        return INCONSISTENT if frozen else Judgement("idle", "no kernel ran")
    pipes = (gauges.tensor_percent, gauges.fp64_percent, gauges.fp32_percent, gauges.fp16_percent)
    arithmetic, integer = sum(pipe or 0 for pipe in pipes), gauges.integer_percent or 0
    figures = f"floating point {arithmetic:.2f}%, integer {integer:.2f}%, memory traffic {dram:.2f}%"
    computes = arithmetic > 0.001 and arithmetic * 100 > _ARITHMETIC_PER_ACTIVE_UNIT * units
    if computes or integer > _INTEGER or dram > _DRAM:
        return Judgement("working", figures)
    if engine < (_NO_GAP if busy_processes < 2 else _NO_GAP_BUT_TIME_SLICES):
        return Judgement("kernels-end", f"busy {engine:.3f}% of the time, so kernels end; {figures}")
    return Judgement("stalled", f"busy without a break on {units:.1f}% of the chip, with {figures}")


def judge_load(gauges: Gauges, earlier: Gauges | None) -> Judgement:
    """The weaker rule for GPUs with no GPM: full utilisation, no memory activity, low and flat power."""
    load, memory, watts = gauges.utilization_percent, gauges.memory_activity_percent, gauges.power_watts
    if load is None or memory is None:
        return Judgement("unknown", "the driver gives no utilisation")
    if load == 0:
        return Judgement("idle", "no kernel ran")
    figures = f"utilisation {load:.0f}%, memory activity {memory:.0f}%"
    figures += "" if watts is None else f", {watts:.0f} W"
    if memory > 0:
        return Judgement("working", figures)
    if load < 99:
        return Judgement("kernels-end", f"{figures}, so kernels end")
    if watts and gauges.power_limit_watts and watts > _most_watts_of_a_spin(gauges.power_limit_watts):
        return Judgement("working", figures)
    if earlier is None or (earlier.utilization_percent or 0) < 99 or earlier.memory_activity_percent:
        return Judgement("unknown", f"{figures}, for the first time")
    if watts and earlier.power_watts and abs(watts - earlier.power_watts) > _POWER_SWING * watts + 2:
        return Judgement("unknown", f"{figures}, and the power varies")
    return Judgement("stalled", f"{figures} and flat; weaker evidence, as no arithmetic counters can be read")


def _most_watts_of_a_spin(limit: float) -> float:
    """A spin draws little more than an idle chip at full clock: a fifth of a large card's limit."""
    return min(0.6 * limit, max(160, 0.28 * limit))

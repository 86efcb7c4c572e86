"""Healthy jobs, which wavewatch must leave alone."""

import re
import statistics
import time
from collections.abc import Iterator
from contextlib import nullcontext

from benchmarks.real_gpu.footprint import Footprints
from benchmarks.real_gpu.hangs import Result
from benchmarks.real_gpu.product import Product
from benchmarks.real_gpu.workloads import Workloads

_LONG_ENOUGH_S = 43  # an incident opens within 41 s, whenever in an interval the kernel starts
_LOOK_HUNG = ("persistent", "idle")
_TRAINING_S = 20


def healthy(workloads: Workloads) -> Iterator[Result]:
    with Product("--capture", "auto") as product:
        footprints = Footprints(product.agent)
        for mode in ("train", "stream", "compute", "short", "graph", *_LOOK_HUNG):
            seconds = _LONG_ENOUGH_S + 5 * (mode in _LOOK_HUNG)  # time for an attach, if one were to come
            job = workloads.start(mode, seconds)
            job.wait_until_running()
            time.sleep(seconds - 2)
            state = product.items("gpus")[0]["state"]
            clean = job.finish()
            incidents, pages = len(product.incidents(job.started_at)), len(product.pages(job.started_at))
            figures = {"state": state, "incidents": incidents, "pages": pages, "attached": job.attached}
            quiet = not pages and not job.attached and (mode in _LOOK_HUNG or not incidents)
            yield mode, figures | {"finished_cleanly": clean, "met": quiet and clean}
        yield "footprint", footprints.finish()


def overhead(workloads: Workloads) -> Iterator[Result]:
    """The mean, since a median would hide the few steps that meet a pulse. The order cancels warming up."""
    step_ms: dict[bool, list[float]] = {False: [], True: []}
    for watched in (False, True, True, False):
        with Product() if watched else nullcontext():
            job = workloads.start("train", _TRAINING_S)
            job.finish(_TRAINING_S + 60)
        step_ms[watched] += map(float, re.findall(r"mean ([\d.]+) ms", job.output))
    ratio = statistics.mean(step_ms[True]) / statistics.mean(step_ms[False])
    figures = {"step_ms_with": step_ms[True], "step_ms_without": step_ms[False], "ratio": round(ratio, 4)}
    yield "overhead", figures | {"met": ratio <= 1.005}

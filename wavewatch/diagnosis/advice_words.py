"""Fills a cause's names into the steps. A step can hold {node}, {gpu}, {rank} and {place}."""

from wavewatch.diagnosis.wording import short_name
from wavewatch.model.causes import Cause, CauseSuspect

Steps = tuple[str, ...]
RESTART = "If the job does not go on, restart it from its last checkpoint."


def filled(steps: Steps, cause: Cause) -> list[str]:
    who = cause.suspects[0] if cause.suspects else CauseSuspect()
    rank = f"rank {who.rank}" if who.rank is not None else f"pid {who.pid}" if who.pid else None
    one_gpu = who.pci_address and len(cause.suspects) == 1
    words = {
        "node": who.node or "the affected nodes",
        "gpu": f"the GPU at {who.pci_address}" if one_gpu else "its GPUs",
        "rank": rank or (f"the job on {who.node}" if who.node else "the job"),
        "place": _place(cause),
        "py_spy": f"py-spy dump --pid {who.pid}" if who.pid else "py-spy dump",
    }
    return [step.format(**words) for step in steps]


def _place(cause: Cause) -> str:
    if cause.file:
        return f" at {cause.file.rsplit('/', 1)[-1]}" + (f":{cause.line}" if cause.line else "")
    return f" in {short_name(cause.function)}" if cause.function else ""

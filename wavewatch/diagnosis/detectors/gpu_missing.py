"""A GPU that the node had, and no longer lists, as after a reboot."""

from collections.abc import Iterator

from wavewatch.diagnosis.detection import About, Finding, Level, NodeDetector
from wavewatch.diagnosis.node_facts import (
    device_cause,
    gpu_failure,
)
from wavewatch.diagnosis.views import NodeView
from wavewatch.diagnosis.wording import count


def check(view: NodeView) -> Iterator[Finding]:
    missing = [address for address, gpu in view.gpus.items() if not gpu.present]
    present = len(view.gpus) - len(missing)
    if missing and not present:  # a driver can load minutes after the agent
        yield gpu_failure(
            view,
            None,
            "unresponsive",
            Level.UNRESPONSIVE,
            f"lists no GPU, and the node had {len(missing):,}.",
            cause=device_cause(view, None, "driver", "investigate"),
            alert_after_s=view.timings.page_after_s,
            group="listed no GPU for {duration}",
        )
    for address in missing if present else ():
        yield gpu_failure(
            view,
            address,
            "lost",
            Level.LOST,
            f"is missing: the node has {present:,} of its {count(len(view.gpus), 'GPU')}.",
            cause=device_cause(view, address, "gpu-hardware", "repair-node"),
            alert_after_s=view.timings.page_after_s,
            group="started with a GPU missing",
            evidence=[f"the driver no longer lists {view.gpus[address].identity} at {address}"],
        )


DETECTOR = NodeDetector(
    check,
    About(
        "the node's inventory",
        "it lacks a GPU that it had",
        "repair-node; investigate if all are gone",
        "made-up input",
    ),
)

"""Why something is wrong, and what should be done. The lists of kinds can grow."""

from typing import Literal, NamedTuple

from wavewatch.model.common import record

Domain = Literal["job", "node", "network", "storage", "unknown"]
Action = Literal["none", "investigate", "fix-job", "restart-job", "reset-gpu", "reboot-node", "repair-node"]

DOMAINS: dict[str, Domain] = {
    **dict.fromkeys(
        (
            "kernel-hang",
            "kernel-fault",
            "collective-mismatch",
            "checkpoint",
            "gpu-memory",
            "host-memory",
            "exception",
            "data-loader",
            "lock",
            "host-busy",
            "rank-stopped",
            "time-limit",
            "preempted",
            "cancelled",
        ),
        "job",
    ),
    **dict.fromkeys(("gpu-hardware", "gpu-throttled", "driver", "node-down", "node-name"), "node"),
    "pcie-settings": "node",
    "storage": "storage",
    "network": "network",
    **dict.fromkeys(("rank-exited", "rank-absent", "unknown"), "unknown"),
}


@record
class CauseSuspect:
    rank: int | None = None
    pid: int | None = None
    node: str | None = None
    pci_address: str | None = None


@record
class SourceLine:
    function: str | None = None
    file: str | None = None
    line: int | None = None


@record
class Cause:
    kind: str
    domain: Domain
    action: Action
    suspects: tuple[CauseSuspect, ...] = ()  # empty where nobody can be named
    # The innermost place in the user's own code.
    function: str | None = None
    file: str | None = None
    line: int | None = None


class NodeFault(NamedTuple):
    """A fault of one of a job's nodes, which began shortly before the job stood still."""

    cause: Cause
    clause: str
    key: str  # for the job's finding to follow, so that it is folded into the node's incident
    lasts: bool = True  # False: the port is up again, and may have no incident


def cause_of(kind: str, action: Action, *suspects: CauseSuspect, place: SourceLine | None = None) -> Cause:
    place = place or SourceLine()
    return Cause(
        kind=kind,
        domain=DOMAINS[kind],
        action=action,
        suspects=suspects,
        function=place.function,
        file=place.file,
        line=place.line,
    )

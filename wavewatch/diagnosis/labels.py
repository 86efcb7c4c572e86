"""The plain words for the API's names, shared by the pages, the terminal and the alerts' titles.

docs/on-call.md quotes each cause of an incident, so that an operator can search for it.
A name from a newer server is shown as it is, with spaces for its hyphens.
"""

from typing import Protocol

from wavewatch.diagnosis.wording import capitalised

# Not in the model, which the terminal client does without, so that it starts quickly.
OUT_OF_SERVICE = ("reset-gpu", "reboot-node", "repair-node")
_CAUSES = {
    "kernel-hang": "A kernel hangs",
    "kernel-fault": "A kernel faulted",
    "collective-mismatch": "Ranks call different collectives",
    "checkpoint": "A checkpoint is read or written",
    "gpu-memory": "Out of GPU memory",
    "host-memory": "Out of host memory",
    "exception": "A rank crashed",
    "data-loader": "A rank waits for its data loader",
    "lock": "A rank waits for a lock",
    "host-busy": "A rank is busy on the CPU",
    "rank-stopped": "A rank is stopped",
    "rank-exited": "A rank has exited",
    "rank-absent": "A rank has not joined the others",
    "time-limit": "The job reached its time limit",
    "preempted": "The job was preempted",
    "cancelled": "The job was cancelled",
    "gpu-hardware": "A GPU has failed",
    "gpu-throttled": "A GPU is throttled",
    "driver": "The GPU driver has failed",
    "node-down": "A node is silent",
    "node-name": "Two machines use one name",
    "pcie-settings": "ACS or the IOMMU is on",
    "storage": "Storage is slow or faulty",
    "network": "A network link is faulty",
}
# By verdict, where the cause is unknown.
_UNKNOWN = {
    "idle": "All ranks wait; cause unknown",
    "waiting": "Ranks wait in a collective; cause unknown",
    "polling": "A kernel waits in a loop, perhaps on purpose",
    "slow": "Cause unknown",
}
# Verdicts of a GPU or a node that say more than their cause.
_OF_A_NODE = {
    "suspected": "A GPU is stalled, with no known job",
    "pool-full": "A memory pool is nearly full",
    "past-limit": "A reading is past your threshold",
    "mount-unresponsive": "A mount does not answer",
    "actions-stopped": "Actions have stopped",
}
# These are failures, though they may call for no reset, reboot or repair.
_FAILURES = ("faulted", "unresponsive", "fabric-failed", "fabric-waiting", "drain-peers", "restart-imex")
_STATES = {"suspected": "stalled"}
_ACTIONS = {
    "none": "nothing",
    "fix-job": "fix the job",
    "restart-job": "restart the job",
    "reset-gpu": "reset the GPU",
    "reboot-node": "reboot the node",
    "repair-node": "repair the node",
}
_RESOLUTIONS = {
    "went-on": "The job went on",
    "cleared": "A capture shows that the job is working",
    "stopped": "The kernels have ended, and the job is idle",
    "ended-while-stalled": "The job ended while it was hung",
    "recovered": "A new reading shows that it has recovered",
    "expired": "The driver has reported nothing more",
    "unseen": "Its nodes have been silent for a long time",
    "meant-to-wait": "This workload is ignored for now",
    "retired": "The node is retired",
    "by-operator": "An operator has resolved it",
}


class AnyCause(Protocol):
    """The model's cause, or the terminal client's."""

    @property
    def kind(self) -> str: ...
    @property
    def action(self) -> str: ...
    @property
    def function(self) -> str | None: ...


def state_label(name: str) -> str:
    """Also of a verdict."""
    return _STATES.get(name, name.replace("-", " "))


def action_label(action: str) -> str:
    return _ACTIONS.get(action) or state_label(action)


def resolution_label(resolution: str) -> str:
    return _RESOLUTIONS.get(resolution) or capitalised(state_label(resolution))


def cause_label(cause: AnyCause, verdict: str = "") -> str:
    """`verdict` is an incident's."""
    if cause.kind == "kernel-hang" and not cause.function:  # only its queue may have been seen
        return "Work on a GPU is stuck"
    if cause.kind in ("gpu-hardware", "driver") and not (
        cause.action in OUT_OF_SERVICE or verdict in _FAILURES
    ):
        return "A GPU is suspect"
    return _CAUSES.get(cause.kind) or capitalised(state_label(cause.kind))


def incident_cause(cause: AnyCause | None, kind: str, verdict: str) -> str:
    """`kind` is the subject's: job, gpu, node, pool or fleet."""
    known = cause_label(cause, verdict) if cause and cause.kind != "unknown" else None
    if kind == "fleet" and verdict != "actions-stopped":
        return f"Many at once: {known}" if known else "Many at once"
    if kind != "job":
        return _OF_A_NODE.get(verdict) or known or "Cause unknown"
    if not known and cause and cause.action == "none":
        return "A service may be waiting for a request"
    return known or _UNKNOWN.get(verdict, "GPUs are stalled; cause unknown")


def headline(cause: AnyCause | None, kind: str, verdict: str) -> str:
    """The cause, and the verdict where that adds to it. It holds no user's text."""
    words, state = incident_cause(cause, kind, verdict), state_label(verdict)
    is_said = verdict != "slow" if kind == "job" else verdict in _OF_A_NODE or state in words
    return words if is_said else f"{words} ({state})"

"""What to do where the cause lies in the job. Its owner is told to do it, and an operator to ask for it."""

from wavewatch.diagnosis.advice_words import RESTART, Steps
from wavewatch.diagnosis.wording import capitalised
from wavewatch.model.causes import Cause

_CANNOT_END = "If that takes time, restart or cancel the job: this hang cannot end by itself."
_AGAIN = "If it happens again, read that rank's log and its node's kernel log."
_FOR_THE_OWNER: dict[str, Steps] = {
    "kernel-hang": ("fix the kernel that hangs{place}.", _CANNOT_END),
    "kernel-fault": (
        "fix the kernel that faults{place}.",
        "If other jobs fault on this GPU too, an operator should drain {node} and test the GPU.",
    ),
    "collective-mismatch": ("find why {rank} calls a mismatched collective{place}.", _CANNOT_END),
    "data-loader": (
        "check the data loader of {rank}{place}.",
        "If its workers wait for a file, an operator should check that file system.",
        RESTART,
    ),
    "lock": ("find which thread holds the lock that {rank} waits for{place}.", RESTART),
    "host-busy": ("check whether {rank} should take this long{place}.", RESTART),
    "checkpoint": ("check whether the checkpoint of {rank} still grows.", RESTART),
    "rank-stopped": ("resume {rank} with kill -CONT, unless it was stopped on purpose.", RESTART),
    "rank-exited": ("restart the job from its last checkpoint, since a rank has exited.", _AGAIN),
    "exception": (
        "read the end of the log of {rank}, which has crashed{place}.",
        "If it shows no bug, restart the job from its last checkpoint.",
    ),
    "gpu-memory": (
        "check whether the job's use of GPU memory keeps growing.",
        "If it does, save a checkpoint, and restart the job with smaller batches or with the leak fixed.",
    ),
    "host-memory": (
        "restart the job with more host memory.",
        "If it is killed again, look for a leak, and use fewer data loader workers.",
    ),
}
_ABSENT = (
    "Probe the job, to see what {rank} does while the others wait.",
    "If it cannot be probed, read that rank's log, or run {py_spy} on {node}.",
    RESTART,
)
_ABSENT_AT_A_PLACE = ("find what {rank} waits for{place}.", RESTART)
_IDLE = (
    "Probe the job, to see where its ranks wait.",
    "If they wait for files or sockets, check the storage and the network: no GPU is at fault.",
    RESTART,
)
_POLLING = (
    "check whether the kernel{place} waits for work by design.",
    "If it is, an operator can ignore this workload. With several ranks, WAVEWATCH_PROFILE=service will do.",
    "If it is not, restart the job from its last checkpoint.",
)
_WAITING = (
    "Probe the job, to find the rank that the others wait for.",
    "If all ranks wait in the same collective, check the network between their nodes.",
    RESTART,
)
_UNSEEN = (
    "Capture a stalled rank, to see where its kernel waits.",
    "If the node allows no capture, probe the job, or read its log.",
    RESTART,
)
_UNSEEN_BY_THE_OWNER = (
    "Probe the job, to see where its ranks wait.",
    "If they all wait for their GPUs, ask an operator to capture one.",
    RESTART,
)


def of_an_expected_wait(cause: Cause) -> Steps:
    if cause.kind == "checkpoint":
        return (
            "Wait: {rank} is reading or writing a checkpoint.",
            "If it takes much longer than usual, check the storage.",
        )
    return (
        "Do nothing: a service waits like this between requests.",
        "If its requests go unanswered, probe the job to see where its ranks wait.",
    )


def of_a_job(cause: Cause, verdict: str, for_owner: bool) -> Steps:
    if cause.kind == "kernel-fault" and cause.action == "restart-job":
        steps: Steps = ("restart the job from its last checkpoint.", *_FOR_THE_OWNER[cause.kind][1:])
    elif cause.kind in _FOR_THE_OWNER:
        steps = _FOR_THE_OWNER[cause.kind]
    elif cause.kind == "rank-absent" and cause.file:
        steps = _ABSENT_AT_A_PLACE
    elif cause.kind == "rank-absent":
        return _ABSENT if cause.suspects else _WAITING
    elif verdict == "polling":
        steps = _POLLING
    else:
        unseen = _UNSEEN_BY_THE_OWNER if for_owner else _UNSEEN
        return {"idle": _IDLE, "waiting": _WAITING}.get(verdict, unseen)
    return (addressed(steps[0], for_owner), *steps[1:])


def addressed(task: str, for_owner: bool) -> str:
    return capitalised(task) if for_owner else f"Ask the job's owner to {task}"

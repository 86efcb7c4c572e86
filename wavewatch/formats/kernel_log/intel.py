"""The lines of Intel's xe driver, and the hangs of the older i915."""

import re

from wavewatch.formats.kernel_log import drm
from wavewatch.formats.kernel_log.notices import (
    ANY_FAULT,
    DEBUG_JOB,
    PCI_ADDRESS,
    RESTART_JOB,
    Fault,
    Notice,
    pci_address,
    process_id,
)

_KILLED_STATE = 0x80
_KERNEL_QUEUE_FLAG = 0x1

_CAT_ERROR = Fault(
    "memory-error",
    "warning",
    "An engine made a memory access that it cannot recover from (a CAT error).",
    DEBUG_JOB,
    blames=True,
    follows=("page-fault",),
)
# A job's bad access causes this too, so it is no proof of bad hardware.
_LOCAL_ERROR = _CAT_ERROR._replace(
    kind="local-error",
    meaning="The GPU's firmware reported an uncorrectable error in the work of one queue.",
    action=RESTART_JOB,
    follows=("page-fault", "memory-error"),
)
_ENGINE_RESET = Fault(
    "engine-reset",
    "warning",
    "The firmware reset an engine, which ends the work of one queue.",
    RESTART_JOB,
    blames=True,
    follows=ANY_FAULT,
)
_TEARDOWN = _ENGINE_RESET._replace(
    severity="info",
    meaning="An engine was reset to clear away the queue of a process that was already exiting.",
    action="None, unless that process ended for no known reason.",
    follows=("page-fault", "memory-error"),
    outcome=True,
    overrules=True,
)
_JOB_TIMEOUT = Fault(
    "job-timeout",
    "warning",
    "Work on a queue did not end in time, and the driver banned the queue.",
    RESTART_JOB,
    blames=True,
    follows=ANY_FAULT,
    outcome=True,
)
_NEVER_STARTED = _JOB_TIMEOUT._replace(
    kind="job-stalled", meaning="Work on a queue never started, or its clock stopped.", outcome=False
)
_KERNEL_JOB_TIMEOUT = Fault(
    "job-timeout",
    "critical",
    "The driver's own work on the GPU, such as a move of memory, did not end in time.",
    drm.AWAIT_RESET,
    follows=ANY_FAULT,
)
_FIRMWARE = Fault(
    "firmware-error",
    "critical",
    "The GPU's scheduling firmware (GuC) failed a request, or did not answer.",
    drm.AWAIT_RESET,
    follows=ANY_FAULT,
)
_TLB_TIMEOUT = Fault(
    "tlb-timeout",
    "warning",
    "The GPU did not flush its address cache in time.",
    RESTART_JOB,
    follows=ANY_FAULT,
)
_I915_HANG = Fault("gpu-hang", "warning", "An engine stopped making progress.", RESTART_JOB, blames=True)
_I915_TIMEOUT = Fault("job-timeout", "warning", "Work did not end in time.", RESTART_JOB, blames=True)

_RULES: tuple[drm.Rule, ...] = (
    (r"Faulted Address: 0x", drm.PAGE_FAULT, True),
    (r"Fault response: Unsuccessful", drm.PAGE_FAULT, False),
    (r"(?i:memory cat error)", _CAT_ERROR, False),
    (r"Engine reset: ", _ENGINE_RESET, False),
    (r"Timedout job: ", _JOB_TIMEOUT, False),
    (r"Check job timeout: .{0,120}(?:not started|timestamp stuck)", _NEVER_STARTED, False),
    (r"Kernel-submitted job timed out|VM job timed out on non-killed", _KERNEL_JOB_TIMEOUT, True),
    (r"Schedule (?:dis|en)able failed to respond|GuC engine reset request failed", _FIRMWARE, False),
    (r"[Ee]ngine reset failed on", _FIRMWARE, False),
    (r"GuC: Uncorrectable local error", _LOCAL_ERROR, False),
    (r"TLB invalidation (?:fence |response )?time(?:out|d out)", _TLB_TIMEOUT, False),
    (r"trying reset|: reset queued", drm.RESET, True),
    (r": reset started|Resetting chip for", drm.RESET, False),
    (r": reset done", drm.RESET_DONE, False),
    (r": reset failed|Failed to reset chip", drm.RESET_FAILED, False),
    (r"has declared device \S+ as wedged|Device declared wedged", drm.WEDGED, False),
    (r"GPU HANG: ", _I915_HANG, False),
    *drm.COMMON_RULES,
)
_PATTERNS = [(re.compile(pattern), fault, echo) for pattern, fault, echo in _RULES]
_ADDRESS = re.compile(rf"(?:xe|i915) ({PCI_ADDRESS}):")
_FENCE = re.compile(rf"Fence expiration time out i915-({PCI_ADDRESS}):(.{{1,32}})\[(\d{{1,10}})\]")
_QUEUE = re.compile(r"(?:GT(\d+): .{0,120})?guc_id=(\d+)")
_PROCESS = re.compile(r" in (.{1,32}) \[(-?\d{1,10})\]")
_BITS = re.compile(r"\b(?:state|flags)=0x([0-9a-f]{1,16})")


class Driver:
    def __init__(self) -> None:
        self._address: str | None = None  # a page fault's further lines have none

    def read(self, text: str) -> Notice | None:
        if late := _FENCE.match(text):
            return Notice(_I915_TIMEOUT, pci_address(late[1]), late[3], process_id(late[3]), late[2])
        if address := _ADDRESS.match(text):
            self._address = pci_address(address[1])
        for pattern, fault, echo in _PATTERNS:
            if pattern.search(text):
                return self._notice(text, fault, echo)
        return None

    def _notice(self, text: str, fault: Fault | None, echo: bool) -> Notice:
        bits = int(match[1], 16) if (match := _BITS.search(text)) else 0
        if fault == _JOB_TIMEOUT and bits & _KERNEL_QUEUE_FLAG and "no process" in text:
            return Notice(_KERNEL_JOB_TIMEOUT, self._address)
        if fault == _ENGINE_RESET and bits & _KILLED_STATE:
            fault = _TEARDOWN
        queue, process = _QUEUE.search(text), _PROCESS.search(text)
        return Notice(
            fault,
            self._address,
            subject=f"{queue[1]}/{queue[2]}" if queue and fault and fault.blames else None,
            pid=process_id(process[2]) if process else None,
            program=process[1] if process else None,
            echo=echo,
        )

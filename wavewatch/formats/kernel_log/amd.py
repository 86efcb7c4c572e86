"""The lines of amdgpu and its compute part, KFD."""

import re

from wavewatch.formats.kernel_log import drm
from wavewatch.formats.kernel_log.notices import (
    ANY_FAULT,
    INIT_FAILED,
    PCI_ADDRESS,
    RESET_GPU,
    RESTART_JOB,
    WATCH,
    Fault,
    Notice,
    pci_address,
    process_id,
)

_HANGS = ("page-fault", "ring-timeout", "mes-hang", "hws-hang", "reset", "ecc-uncorrectable")

_RING_TIMEOUT = Fault(
    "ring-timeout",
    "warning",
    "Work on one of the GPU's rings did not end in time.",
    RESTART_JOB,
    blames=True,
    follows=("page-fault", "reset"),
    outcome=True,
)
_RING_RESET = Fault(
    "ring-reset", "warning", "The driver reset a ring or queue.", RESTART_JOB, blames=True, follows=ANY_FAULT
)
_RING_RESET_FAILED = _RING_RESET._replace(
    kind="ring-reset-failed", meaning="Resetting only that ring failed.", outcome=True
)
_MES_HANG = Fault(
    "mes-hang",
    "critical",
    "The GPU's queue scheduler (MES) does not answer.",
    drm.AWAIT_RESET,
    follows=_HANGS,
)
_HWS_HANG = _MES_HANG._replace(
    kind="hws-hang", meaning="The GPU's queue scheduler (HWS) could not stop a compute queue."
)
_EVICTION_FAILED = Fault(
    "eviction-failed",
    "warning",
    "The driver could not take a process's queues off the GPU.",
    RESTART_JOB,
    follows=_HANGS,
)
_EVICTED = Fault(
    "queue-evicted",
    "info",
    "A process freed memory that one of its queues still used, as happens when it exits.",
    "None. This is no hang.",
    follows=_HANGS,
)
_QUEUE_REFUSED = Fault(
    "queue-creation-failed",
    "warning",
    "A process could not create a queue.",
    "Run fewer processes or streams on this GPU.",
    blames=True,
)
_OVERSUBSCRIBED = Fault(
    "oversubscribed",
    "info",
    "The GPU has more queues or processes than it can run at once, so they take turns.",
    "For full speed, run fewer processes or streams on this GPU.",
)
_ASKED_RESET = drm.RESET._replace(severity="warning", meaning="Somebody asked the driver to reset the GPU.")
_VRAM_LOST = Fault(
    "vram-lost",
    "warning",
    "The reset wiped the GPU's memory.",
    "Restart every job that was on the GPU.",
    follows=ANY_FAULT,
    outcome=True,
)
_UNCORRECTABLE = Fault(
    "ecc-uncorrectable", "critical", "The GPU had a hardware error that it cannot correct.", RESET_GPU
)
_CORRECTED = Fault("ecc-corrected", "info", "The GPU corrected a hardware error.", WATCH)
_BAD_PAGES = Fault(
    "bad-pages",
    "critical",
    "The GPU has retired more bad memory pages than its limit allows.",
    "Drain the node, and contact the vendor.",
)
_OVERHEATED = Fault(
    "overheated",
    "critical",
    "The GPU has passed its critical temperature.",
    "Drain the node, and check its cooling.",
)

_RULES: tuple[drm.Rule, ...] = (
    (r"ring \S+ timeout", _RING_TIMEOUT, False),
    (r"Starting \S+ ring reset|Queues reset on process", _RING_RESET, False),
    (r"Ring \S+ reset fail", _RING_RESET_FAILED, False),
    (r"MES(?:\(\d+\))? failed to respon[ds]e? (?:to )?msg", _MES_HANG, False),
    (r"failed to remove hardware queue from MES|MES might be in unrecoverable state", _MES_HANG, True),
    (r"qcm fence wait loop timeout|[Qq]ueue preemption (?:failed|time out)", _HWS_HANG, False),
    (r"The cp might be in an unrecoverable state", _HWS_HANG, True),
    (r"Failed to (?:evict queue|evict process queues|quiesce KFD)", _EVICTION_FAILED, False),
    (r"GPU reset begin!\. Source: 5\b", _ASKED_RESET, False),
    (r"GPU reset begin", drm.RESET, False),
    (r"GPU reset ?\(\d+\) succeeded", drm.RESET_DONE, False),
    (r"GPU reset ?\(\d+\) failed|GPU [Rr]ecovery [Ff]ailed|ASIC reset failed", drm.RESET_FAILED, True),
    (r"VRAM is lost", _VRAM_LOST, False),
    (r"page fault \(src_id|GPU fault detected: ", drm.PAGE_FAULT, False),
    (r"\b[1-9]\d* (?:new )?uncorrectable hardware errors? detected (?!in total)", _UNCORRECTABLE, False),
    (r"\b[1-9]\d* uncorrectable hardware errors? detected in total", _UNCORRECTABLE, True),
    (r"uncorrectable hardware error ?\(|RAS poison consumption", _UNCORRECTABLE, True),
    (r"\b[1-9]\d* (?:new )?correctable hardware errors? detected (?!in total)", _CORRECTED, False),
    (r"\b[1-9]\d* correctable hardware errors? detected in total", _CORRECTED, True),
    (r"Saved bad pages \d+ reaches threshold|RAS records: ?\d+ exceed threshold", _BAD_PAGES, False),
    (r"Freeing queue vital buffer", _EVICTED, False),
    (r"DQM create queue (?:type \d+ )?failed", _QUEUE_REFUSED, False),
    (r"No more SDMA queue to allocate", _QUEUE_REFUSED, True),
    (r"Runlist is getting oversubscribed", _OVERSUBSCRIBED, False),
    (r"GPU (?:over temperature range|HW Critical Temperature Fault)", _OVERHEATED, True),
    (r"Fatal error during GPU init", INIT_FAILED, False),
    *drm.COMMON_RULES,
    (r"[Pp]rocess .{0,48}pid \d+ thread|in page starting at|PROTECTION_FAULT_(?:STATUS|ADDR)", None, True),
    (
        r"Faulty UTCL2 client|Ring \S+ reset succe|GPU reset succeeded, trying|(?i:mode\d|baco) reset",
        None,
        True,
    ),
)
_PATTERNS = [(re.compile(pattern), fault, echo) for pattern, fault, echo in _RULES]
_ADDRESS = re.compile(rf"amdgpu(?:: probe of)? ({PCI_ADDRESS})[: ]")
# What follows the pid shows that it is whole, and not cut.
_PROCESS = re.compile(r"[Pp]rocess (?!information)(?:(.{1,32}?) )??pid (\d{1,10}) \w")
_ADDRESS_SPACE = re.compile(r"pasid:(\d+)[,)]")


class Driver:
    def read(self, text: str) -> Notice | None:
        for pattern, fault, echo in _PATTERNS:
            if pattern.search(text):
                address, space = _ADDRESS.match(text), _ADDRESS_SPACE.search(text)
                process = _PROCESS.search(text)
                return Notice(
                    fault,
                    address=pci_address(address[1]) if address else None,
                    subject=space[1] if space else None,
                    pid=process_id(process[2]) if process else None,
                    program=process[1] if process else None,
                    echo=echo,
                )
        return None

"""Faults that AMD's and Intel's drivers have in common."""

from wavewatch.formats.kernel_log.notices import ANY_FAULT, DEBUG_JOB, INIT_FAILED, REBOOT_NODE, Fault

AWAIT_RESET = "Restart the GPU's jobs. If the GPU does not come back by itself, drain and reboot the node."

PAGE_FAULT = Fault(
    "page-fault", "warning", "A kernel touched memory that is not mapped for it.", DEBUG_JOB, blames=True
)
RESET = Fault(
    "reset",
    "critical",
    "The driver began to reset the GPU, which ends the work of every job on it.",
    "Restart the GPU's jobs. If it recurs, drain the node and update the driver and its firmware.",
    follows=ANY_FAULT,
    outcome=True,
)
RESET_DONE = Fault(
    "reset-done",
    "info",
    "The GPU has come back from its reset.",
    "Restart the jobs that were on it.",
    follows=ANY_FAULT,
    outcome=True,
)
RESET_FAILED = Fault(
    "reset-failed",
    "critical",
    "The reset of the GPU failed.",
    "Drain and reboot the node.",
    follows=ANY_FAULT,
    outcome=True,
    overrules=True,
)
WEDGED = RESET_FAILED._replace(
    kind="wedged", meaning="The driver has given the GPU up, and takes no more work."
)
LOST = RESET_FAILED._replace(
    kind="gpu-lost", meaning="The GPU no longer answers on the PCI bus.", action=REBOOT_NODE
)
COREDUMP = Fault(
    "coredump",
    "info",
    "The driver saved a device coredump.",
    "Copy /sys/class/drm/card*/device/devcoredump/data before it expires, and give it to wavewatch diagnose.",
    follows=ANY_FAULT,
    outcome=True,
)

# A message, its fault, and whether it only echoes another line. None marks a detail of the line before.
Rule = tuple[str, Fault | None, bool]

COMMON_RULES: tuple[Rule, ...] = (
    (r"device wedged, needs recovery", WEDGED, True),
    (r"device lost from bus|Unable to change power state from D3cold to D0, device inaccessible", LOST, True),
    (r"device coredump (?:file )?has been created", COREDUMP, False),
    (r"Check your /sys/class/drm/", None, True),
    (r"probe (?:of \S+|with driver \w+) failed with error -(?!517|19\b)\d", INIT_FAILED, True),
)

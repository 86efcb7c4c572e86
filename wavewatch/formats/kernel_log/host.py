"""The kernel's lines beyond the GPU drivers: PCIe, blocked tasks, memory, storage, links and crashes."""

import re

from wavewatch.formats.kernel_log.notices import (
    PCI_ADDRESS,
    REBOOT_NODE,
    WATCH,
    Fault,
    Notice,
    pci_address,
    process_id,
)

_BOOT_S = 600  # links go down and up while a node starts
_GPU_DRIVERS = {"nvidia": "NVIDIA's", "amdgpu": "AMD's", "xe": "Intel's", "i915": "Intel's"}
_PCIE = re.compile(rf"(\S+) ({PCI_ADDRESS}): (?:AER: )?(PCIe Bus Error: severity=|can't recover)(.{{0,30}})")
_HUNG = re.compile(r"INFO: task (.{1,32}):(\d{1,10}) blocked for more than (\d{1,6}) seconds")
_FRAME = re.compile(r"\+0x[0-9a-f]{1,8}/0x[0-9a-f]{1,8} \[(\w{1,32})")
_VICTIM = re.compile(
    r"oom-kill:\S{0,999}?task_memcg=\S{0,300}?/job_(\d{1,12})\b\S{0,300},task=.{0,32},pid=(\d{1,10})"
)
_KILLED = re.compile(r"Killed process (\d{1,10}) \((.{1,32}?)\)")
_CRASH = re.compile(
    r"\[(\d{1,10})\]:? (?:segfault at|general protection|trap ).{0,200} in "
    r"(lib(?:[nr]ccl|cu(?:da|blas|dnn)|nvshmem|nvidia|amdhip|hsa-runtime|roc|ze_|torch_(?:cuda|hip))[\w.-]{0,40})"
)
_NFS = re.compile(r"nfs: server ([\w.:-]{1,128}) (OK|not responding)")
_LUSTRE = re.compile(
    r"Lustre\w*: (?:[\w-]{1,9}: )?([\w.-]{1,64}-(?:OST|MDT)[0-9a-f]{4})[\w-]{0,40}: "
    r"(Connection restored|Connection to .{0,120} was lost|This client was evicted)"
)
_LINK = re.compile(rf"mlx5_core ({PCI_ADDRESS}):? (?:\S{{1,32}}: )?(Link down|Link up|firmware version)")

_CHECK_STORAGE = "Check that file server, and the network to it."
_IN_FILE_SYSTEM = Fault(
    "in-file-system",
    "warning",
    "It waits for a network file system.",
    "Check the node's mounts, and their servers.",
    follows=("hung-task",),
    only_follows=True,
)
_STORAGE_BACK = Fault(
    "storage-back",
    "info",
    "It came back{after}.",
    "None now. If it becomes frequent, check that file server, and the network to it.",
    follows=("nfs-timeout", "lustre-timeout"),
    outcome=True,
    overrules=True,
    ends=True,
)
_LINK_UP = _STORAGE_BACK._replace(
    kind="link-up",
    action="None now. If it becomes frequent, check the port's cable.",
    follows=("link-down",),
    overrules=False,
)


class HostLog:
    def __init__(self) -> None:
        self._fatal = False  # the latest PCIe error
        self._in_hung_task = False
        self._victim: tuple[str, str] | None = None  # the Slurm job and the pid that is about to be killed
        self._starting: dict[str, bool] = {}  # by adapter: its driver has just started, and it was never up

    def read(self, before: str, line: str, uptime_s: float | None) -> Notice | None:
        """`line` begins at its mark. Only that decides its kind, since a job chooses names further on."""
        if match := _LINK.match(line):
            return self._link(pci_address(match[1]), match[2], uptime_s)
        if match := _PCIE.match(line):
            return self._pcie(match[1], pci_address(match[2]), match[3], match[4])
        return self._task(before, line) or self._kill(line) or _crash(before, line) or _storage(line)

    def _pcie(self, driver: str, address: str, what: str, severity: str) -> Notice | None:
        gpu = address if driver in _GPU_DRIVERS else None
        if what == "can't recover":  # also printed after errors that do no harm
            meaning = f"The GPU at {gpu} did not recover from it."
            lost = Fault(
                "gpu-lost", "critical", meaning, REBOOT_NODE, follows=("pcie-error",), only_follows=True
            )
            return Notice(lost, gpu) if gpu and self._fatal else None
        self._fatal = "(Fatal)" in severity
        where = f"at {'port ' * (driver == 'pcieport')}{address}"
        if severity.startswith("Correct"):
            return Notice(Fault("pcie-corrected", "info", f"A PCIe error {where} was corrected.", WATCH), gpu)
        meaning = f"There was {'a fatal' if self._fatal else 'an uncorrected'} PCIe error {where}."
        if gpu and self._fatal:
            return Notice(Fault("pcie-error", "critical", meaning, REBOOT_NODE), gpu)
        return Notice(Fault("pcie-error", "warning", meaning, "Find with lspci -t what is behind it."), gpu)

    def _task(self, before: str, line: str) -> Notice | None:
        if match := _HUNG.match(line):
            self._in_hung_task = True
            meaning = f"A task has been blocked in the kernel for over {match[3]} s."
            fault = Fault("hung-task", "info", meaning, "Read its call trace in the kernel log.", blames=True)
            return Notice(fault, None, match[2], process_id(match[2]), match[1])
        frame = _FRAME.match(line) if self._in_hung_task else None
        if frame is None or "? " in before:  # the mark of what is only left over on the stack
            return None
        self._in_hung_task = False  # the innermost one counts
        if vendor := _GPU_DRIVERS.get(frame[1].partition("_")[0]):
            meaning, action = f"It waits inside {vendor} driver.", "See whether the node's GPUs still answer."
            return Notice(_IN_FILE_SYSTEM._replace(kind="in-gpu-driver", meaning=meaning, action=action))
        return Notice(_IN_FILE_SYSTEM)

    def _kill(self, line: str) -> Notice | None:
        if match := _VICTIM.match(line):
            self._victim = match[1], match[2]
        if not (match := _KILLED.match(line)):
            return None
        job = f", in Slurm job {self._victim[0]}" if self._victim and self._victim[1] == match[1] else ""
        meaning = f"The kernel killed a process for lack of host memory{job}."
        fault = Fault("oom-kill", "warning", meaning, "Give the job more memory, or use less.", blames=True)
        return Notice(fault, None, match[1], process_id(match[1]), match[2])

    def _link(self, address: str, what: str, uptime_s: float | None) -> Notice | None:
        if what != "Link down":
            self._starting[address] = what != "Link up"
            return Notice(_LINK_UP, address) if what == "Link up" else None
        if self._starting.get(address) or (uptime_s is not None and uptime_s < _BOOT_S):
            return None
        action = "Check the adapter's cable and its switch port."
        return Notice(Fault("link-down", "warning", "A network link went down.", action, lasts=True), address)


def _crash(before: str, line: str) -> Notice | None:
    if not (match := _CRASH.match(line)):
        return None
    meaning, action = f"A process crashed inside {match[2]}.", "Read the job's own log, and its core dump."
    fault = Fault("library-crash", "warning", meaning, action, blames=True)
    return Notice(fault, None, match[1], process_id(match[1]), re.split(r"[\s;]", before)[-1][-32:] or None)


def _storage(line: str) -> Notice | None:
    if match := _NFS.match(line):
        kind, meaning = "nfs-timeout", f"NFS server {match[1]} stopped answering."
    elif match := _LUSTRE.match(line):
        kind, meaning = "lustre-timeout", f"The connection to Lustre's {match[1]} was lost."
    else:
        return None
    if match[2] in ("OK", "Connection restored"):
        return Notice(_STORAGE_BACK, None, match[1])
    if "evicted" in match[2]:
        meaning = f"Lustre's {match[1]} evicted this node, so writes to it may be lost."
        return Notice(Fault("lustre-evicted", "warning", meaning, _CHECK_STORAGE))
    return Notice(Fault(kind, "warning", meaning, _CHECK_STORAGE, blames=True, lasts=True), None, match[1])

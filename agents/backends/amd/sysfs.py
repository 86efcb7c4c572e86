"""Where amdgpu and KFD keep their files. Paths are text: a pulse reads thousands, and Path is slow."""

import os
import re
from pathlib import Path

_PAGE = 4096
_SLOT = re.compile(r"^PCI_SLOT_NAME=([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$", re.MULTILINE)


def read_bytes(path: str) -> bytes | None:
    """Any read can fail: while a card sleeps or resets, or where a cgroup denies it."""
    try:
        handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(handle, _PAGE)
        finally:
            os.close(handle)
    except OSError:
        return None


def read(path: str) -> str | None:
    """Saved trees can be padded with zero bytes."""
    data = read_bytes(path)
    return None if data is None else data.partition(b"\0")[0].decode(errors="replace").strip()


def read_number(path: str, base: int = 10) -> int | None:
    try:
        return int(read(path) or "", base)
    except ValueError:
        return None


def names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


def numbers(folder: str) -> list[int]:
    return sorted(int(name) for name in names(folder) if name.isascii() and name.isdigit())


def is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


class Sysfs:
    def __init__(self, root: Path) -> None:
        self.root, self.saved = root, root != Path("/")
        base = str(root).rstrip("/")
        kfd = _first(f"{base}/sys/class/kfd/kfd", f"{base}/sys/devices/virtual/kfd/kfd")
        self.topology, self.processes = f"{kfd}/topology", f"{kfd}/proc"
        self._drm, self._pci = f"{base}/sys/class/drm", f"{base}/sys/bus/pci/devices"
        # People often save only the topology folder, or only the cards'.
        if self.saved and not is_folder(self.topology):
            self.topology = _first(f"{base}/topology", base)
        if self.saved and not is_folder(self._drm):
            self._drm = base

    def node_numbers(self) -> list[int]:
        return numbers(f"{self.topology}/nodes")

    def cards(self) -> dict[str, str]:
        """The device folder of each card that amdgpu drives, by PCI address. Partitions have none."""
        found = {}
        for name in names(self._drm):
            folder = f"{self._drm}/{name}/device"
            uevent = read(f"{folder}/uevent") if re.fullmatch(r"card\d+", name) else None
            if uevent and "DRIVER=amdgpu" in uevent.split() and (slot := _SLOT.search(uevent)):
                found[slot[1]] = folder
        return found

    def pci_device(self, address: str) -> str | None:
        folder = f"{self._pci}/{address}"
        return folder if is_folder(folder) else None


def _first(*folders: str) -> str:
    return next(filter(is_folder, folders), folders[0])

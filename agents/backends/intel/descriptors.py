"""Finds the processes that hold a GPU open, without touching the GPU."""

import os
import re
import stat
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from wavewatch.agents.backends.intel.cards import DRM_MAJOR, Card, numbered

_NODE = re.compile(r"/dev/dri/(?:card|renderD)(\d+)")  # a chroot's path comes before it
_RESCAN_S = 60
_ANY_MINOR = -1


class Descriptors:
    """One scan of /proc serves every card. An old process that holds no GPU is scanned once a minute."""

    def __init__(self, root: Path) -> None:
        self._proc, self._live = root / "proc", root == Path("/")
        self._lock = threading.Lock()
        self._scanned_at: float | None = None
        self._times: dict[int, tuple[float, float]] = {}  # by pid: first seen, last scanned
        self._held: dict[int, dict[int, list[str]]] = {}  # by pid and minor
        self._refusing: set[int] = set()

    @property
    def complete(self) -> bool:
        """No process has refused to show its descriptors."""
        return not self._refusing

    def holders(self, card: Card, now: float) -> dict[int, list[Path]]:
        """The fdinfo files of each process that holds this card."""
        with self._lock:
            if now != self._scanned_at:
                self._scan(now)
            held = self._held
        minors = (card.number, card.render_minor, _ANY_MINOR)
        found = {
            pid: [fd for m, fds in each.items() if m in minors for fd in fds] for pid, each in held.items()
        }
        return {pid: [self._proc / f"{pid}/fdinfo/{fd}" for fd in fds] for pid, fds in found.items() if fds}

    def _scan(self, now: float) -> None:
        times, held = {}, {}
        for pid, folder in numbered(self._proc, "").items():
            first, last = self._times.get(pid, (now, now))
            if pid in self._held or now - first < _RESCAN_S or now - last >= _RESCAN_S:
                last = now
                if descriptors := self._of_process(pid, folder):
                    held[pid] = descriptors
            times[pid] = (first, last)
        self._scanned_at, self._times, self._held = now, times, held
        self._refusing &= times.keys()

    def _of_process(self, pid: int, folder: Path) -> dict[int, list[str]]:
        found: dict[int, list[str]] = defaultdict(list)
        self._refusing.discard(pid)
        if self._live and pid == os.getpid():
            return found
        try:
            with os.scandir(folder / "fd") as entries:
                for entry in entries:
                    if (minor := _minor(entry)) is not None:
                        found[minor].append(entry.name)
        except PermissionError:
            self._refusing.add(pid)
        except OSError:
            # A saved tree may have kept only fdinfo. On a live node, the process has ended.
            if not self._live and (saved := numbered(folder / "fdinfo", "")):
                found[_ANY_MINOR] = [str(fd) for fd in saved]
        return found


def _minor(entry: os.DirEntry[str]) -> int | None:
    try:
        node = _NODE.search(os.readlink(entry))  # noqa: PTH115 (this runs for every descriptor of the node)
    except PermissionError:
        raise
    except OSError:
        return None
    if node is None:
        return None
    with suppress(OSError):
        status = entry.stat()
        # A container can know the device by another number.
        if stat.S_ISCHR(status.st_mode):
            return os.minor(status.st_rdev) if os.major(status.st_rdev) == DRM_MAJOR else None
    return int(node[1])

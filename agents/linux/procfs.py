"""The files of one process in /proc. A process can end at any moment, so every value can be unknown."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_CHUNK = 65536
_DEEPEST_ANCESTOR = 16


class Stat(NamedTuple):
    name: str
    parent: int
    cpu_ticks: int
    start_ticks: int
    image: bytes  # changes with exec; empty where the kernel hides it, or the process is ending


class ProcessFolder:
    """Paths are plain strings, as pathlib would cost more than the reads that every pulse makes."""

    def __init__(self, proc: str, pid: int) -> None:
        self.pid, self._proc, self._path = pid, proc, f"{proc}/{pid}/"

    def read(self, name: str) -> bytes | None:
        try:
            descriptor = os.open(self._path + name, os.O_RDONLY)
        except OSError:
            return None
        try:
            data = os.read(descriptor, _CHUNK)
            while len(data) % _CHUNK == 0 and (more := os.read(descriptor, _CHUNK)):
                data += more
        except OSError:
            return None
        finally:
            os.close(descriptor)
        return data

    def text(self, name: str) -> str:
        return (self.read(name) or b"").decode(errors="replace")

    def link(self, name: str) -> str | None:
        try:
            return os.readlink(self._path + name)  # noqa: PTH115
        except OSError:
            return None

    def stat(self) -> Stat | None:
        # The name can hold spaces and brackets.
        head, _, tail = (self.read("stat") or b"").rpartition(b")")
        fields = tail.split()
        try:
            return Stat(
                name=head.partition(b"(")[2].decode(errors="replace"),
                parent=int(fields[1]),
                cpu_ticks=int(fields[11]) + int(fields[12]),
                start_ticks=int(fields[19]),
                image=b"".join(fields[25:26]).lstrip(b"0"),  # where its stack starts
            )
        except (IndexError, ValueError):
            return None

    def io_bytes(self) -> tuple[int, int] | None:
        """Through read and write calls, and to and from storage. Mapped files show only in the second."""
        words = (self.read("io") or b"").split()
        values = dict(zip(words[::2], words[1::2], strict=False))
        try:
            return (
                int(values[b"rchar:"]) + int(values[b"wchar:"]),
                int(values.get(b"read_bytes:", 0)) + int(values.get(b"write_bytes:", 0)),
            )
        except (KeyError, ValueError):
            return None

    def ids(self) -> tuple[int | None, int | None]:
        """The real user id, and the pid in the process's own namespace if that is not ours."""
        status = self.text("status")
        uid = re.search(r"^Uid:\s+(\d+)", status, re.MULTILINE)
        inner = re.search(r"^NSpid:(?:[ \t]+\d+)+[ \t]+(\d+)$", status, re.MULTILINE)
        return int(uid[1]) if uid else None, int(inner[1]) if inner else None

    def arguments(self) -> list[str]:
        return self.text("cmdline").rstrip("\0").split("\0")

    def open_files(self) -> list[str] | None:
        try:
            return [self.link(f"fd/{name}") or "" for name in os.listdir(self._path + "fd")]  # noqa: PTH208
        except OSError:
            return None

    def ancestors(self) -> Iterator["ProcessFolder"]:
        folder = self
        for _ in range(_DEEPEST_ANCESTOR):
            stat = folder.stat()
            if stat is None or stat.parent <= 1:
                return
            folder = ProcessFolder(self._proc, stat.parent)
            yield folder

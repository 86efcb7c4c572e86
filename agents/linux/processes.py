"""Describes the processes that use a GPU."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from wavewatch.agents.linux.files import read_text
from wavewatch.model.processes import Process


class ProcessTable:
    def __init__(self, root: Path) -> None:
        self._proc = root / "proc"

    def describe(self, pids: Collection[int], now: float) -> dict[int, Process]:
        return {pid: self._describe(pid) for pid in pids}

    def _describe(self, pid: int) -> Process:
        folder = self._proc / str(pid)
        stat = read_text(folder / "stat")
        if not stat:
            return Process(pid=pid)
        environment = (read_text(folder / "environ") or "").split("\0")
        command = (read_text(folder / "cmdline") or "").split("\0")
        return Process(
            pid=pid,
            start_ticks=int(stat.rpartition(")")[2].split()[19]),
            program=read_text(folder / "comm"),
            workload=hashlib.sha256(repr(command[:2]).encode()).hexdigest()[:16],
            profile="service" if "WAVEWATCH_PROFILE=service" in environment else "batch",
            refuses_capture="WAVEWATCH_CAPTURE=never" in environment,
        )

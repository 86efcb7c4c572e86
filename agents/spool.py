"""Messages that wait for the server, on disk, so that they outlive the agent."""

import logging
import os
import threading
import time
from pathlib import Path
from typing import NamedTuple

from wavewatch.model.pulse import CollectorHealth

log = logging.getLogger(__name__)


class Waiting(NamedTuple):
    kind: str
    body: bytes
    path: Path


class Spool:
    """A file for each message, named so that they sort by age. Over the cap, the oldest pulses go first."""

    def __init__(self, folder: Path, cap_bytes: int = 256 * 2**20) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for unfinished in folder.glob("*.part"):
            unfinished.unlink()
        self._folder, self._cap = folder, cap_bytes
        self._sizes = {path: path.stat().st_size for path in sorted(folder.iterdir())}
        self._lock = threading.Lock()
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._sizes)

    def add(self, kind: str, body: bytes) -> None:
        with self._lock:
            path = self._folder / f"{time.time_ns():020}.{kind}"
            part = path.with_suffix(".part")
            try:
                with part.open("wb") as file:
                    file.write(body)
                    os.fsync(file.fileno())
                part.rename(path)
            except OSError as error:
                part.unlink(missing_ok=True)
                self.dropped += 1
                log.warning("Dropped a %s message, as it cannot be spooled: %s", kind, error)
                return
            self._sizes[path] = len(body)
            while sum(self._sizes.values()) > self._cap:
                pulses = (each for each in self._sizes if each.suffix == ".pulse")
                self._forget(next(pulses, next(iter(self._sizes))))
                self.dropped += 1

    def first(self) -> Waiting | None:
        """Events and captures come before old pulses, which are only history."""
        with self._lock:
            while self._sizes:
                path = next(
                    (each for each in self._sizes if each.suffix != ".pulse"), next(iter(self._sizes))
                )
                try:
                    return Waiting(path.suffix[1:], path.read_bytes(), path)
                except OSError:
                    self._forget(path)
                    self.dropped += 1
            return None

    def remove(self, message: Waiting) -> None:
        with self._lock:
            self._forget(message.path)

    def _forget(self, path: Path) -> None:
        self._sizes.pop(path, None)
        path.unlink(missing_ok=True)

    def health(self) -> CollectorHealth:
        detail = f"{len(self)} messages wait, {self.dropped} were dropped" if self or self.dropped else None
        return CollectorHealth(name="spool", state="failed" if self.dropped else "ok", detail=detail)

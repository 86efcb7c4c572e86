"""Reads a card's device coredump once, when it appears.

The dump stays in place, and none of its blobs or register values leaves the node.
"""

import os
from dataclasses import replace
from pathlib import Path

from wavewatch.agents.backends.intel.cards import Card
from wavewatch.formats.errors import FormatError
from wavewatch.model.events import Event

_LONGEST_LINE = 4096  # but for blobs, which are lines of megabytes
_MOST_LINES = 20_000


class CoredumpWatch:
    def __init__(self, card: Card, since: float | None) -> None:
        """A dump from before `since` has been reported by an earlier run, or through the kernel log."""
        self._card, self._since = card, since
        self._seen: tuple[str, int] | None = None

    def events(self) -> list[Event]:
        file = self._card.folder / "devcoredump/data"
        try:
            identity = (os.path.realpath(file), file.stat().st_ino)
        except OSError:
            self._seen = None
            return []
        if identity == self._seen:
            return []
        self._seen = identity
        try:
            return [self._aged(self._read(file))]
        except FileNotFoundError:
            return []  # it expired just now
        except (OSError, FormatError) as error:
            return [self._unreadable(error.strerror if isinstance(error, OSError) else str(error))]

    def _read(self, file: Path) -> Event:
        from wavewatch.formats.intel import coredump

        text = _without_blobs(file, coredump.LAST_HEADING.encode())
        if not coredump.is_coredump(text):
            raise FormatError("it is no Xe device coredump")
        return coredump.parse(text, self._card.pci_address)[0].event

    def _aged(self, event: Event) -> Event:
        if self._since is None or event.at is None or event.at >= self._since:
            return event
        return replace(event, severity="info", meaning=f"{event.meaning}. That was before the agent started")

    def _unreadable(self, why: str | None) -> Event:
        path = f"/sys/class/drm/card{self._card.number}/device/devcoredump/data"
        return Event(
            kind="coredump",
            severity="warning",
            vendor="intel",
            pci_address=self._card.pci_address,
            meaning=f"A queue hung within the last hour, and its coredump cannot be read: {why}",
            action=f"As root, run `wavewatch diagnose {path}`.",
        )


def _without_blobs(file: Path, last_heading: bytes) -> str:
    kept: list[bytes] = []
    with file.open("rb") as dump:  # any write would delete it
        whole = True
        while len(kept) < _MOST_LINES and (piece := dump.readline(_LONGEST_LINE)):
            began, whole = whole, piece.endswith(b"\n")
            if piece.rstrip() == last_heading:
                break
            # Some kernels wrap their blobs, whose lines have no space.
            if began and whole and b" " in piece and b"].data:" not in piece:
                kept.append(piece)
    return b"".join(kept).decode(errors="replace")

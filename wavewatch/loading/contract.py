"""What a reader of one kind of file offers.

To add a format, put a module with a READER in `readers/`. Text is searched once for all readers' signs, which
are literal strings. A new error message of a job is one row in `formats/job_log/messages.py`.
"""

import mmap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from wavewatch.model.events import Event
from wavewatch.model.saved import SavedFile
from wavewatch.model.topology import ReportedGpu
from wavewatch.model.waves import Look, WaveKey

# Banks of rows. A row holds one lane's 32-bit registers; a scalar bank has one row.
Registers = tuple[tuple[bytes, ...], ...]
Binary = bytes | mmap.mmap


def _unreadable(_wave: WaveKey) -> None:
    return None


@dataclass(frozen=True)
class Limits:
    unpacked_bytes: int = 2**40  # for each file that is given, with all that it holds
    files: int = 100_000  # for the whole case
    held_bytes: int = 512 * 2**20  # of a dump or a transcript that is read whole. Logs are streamed


@dataclass(frozen=True)
class RawLook:
    """A look with its register values, which are compared here and go no further."""

    look: Look
    registers: Callable[[WaveKey], Registers | None] = _unreadable


@dataclass(frozen=True)
class Reading:
    raw_looks: tuple[RawLook, ...] = ()
    events: tuple[Event, ...] = ()
    gpus: tuple[ReportedGpu, ...] = ()
    notes: tuple[str, ...] = ()  # for instance, that the file is cut
    saved: SavedFile | None = None  # the loader fills in its name

    def moved_down(self, lines: int) -> "Reading":
        """As if the text that was read had that many more lines above it."""
        if not (self.saved and lines):
            return self
        moved: dict[str, Any] = {
            part: tuple(
                replace(each, line=each.line and each.line + lines) for each in getattr(self.saved, part)
            )
            for part in ("entries", "progress", "stacks", "reports", "events", "gpus")
        }
        return replace(self, saved=replace(self.saved, **moved))


@dataclass(frozen=True)
class BinaryReader:
    kind: str
    recognises: Callable[[Binary], bool]  # from the first bytes
    read: Callable[[Binary], Reading]
    holds_it_whole: bool = False


@dataclass(frozen=True)
class TextReader:
    """Gets text that is decoded, has no colour codes and ends its lines with a line feed."""

    kind: str
    recognises: Callable[[str], bool]
    read: Callable[[str], Reading]
    signs: tuple[str, ...] = ()  # it is asked only about text that holds one of these
    # A report that is often printed into a long log gets only the 256 KiB or so around its signs.
    embedded: bool = False


class LineParser(Protocol):
    def feed(self, number: int, line: str) -> bool:
        """Gets each line that holds a sign. True asks for the next line too, whatever that holds."""

    def finish(self, line_count: int, tail: str) -> Reading | None:
        """None if the text was of another kind after all."""


@dataclass(frozen=True)
class LineReader:
    """For logs, which can be of any length."""

    kind: str
    recognises: Callable[[str], bool]  # a log with nothing to report, from its first lines
    start: Callable[[str], LineParser]  # gets the first lines too
    signs: tuple[str, ...]
    when_quiet: Reading = Reading()


Reader = BinaryReader | TextReader | LineReader

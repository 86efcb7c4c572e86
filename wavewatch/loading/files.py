"""Files, folders and archives to findings. A file is recognised by its content, never by its name."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wavewatch.formats.elf import MAGIC
from wavewatch.formats.errors import ForeignFile, FormatError
from wavewatch.formats.text import plain_chunks, plain_text, printable
from wavewatch.loading import archives
from wavewatch.loading.contract import BinaryReader, Limits, Reader, Reading
from wavewatch.loading.file_names import is_source_code, with_name
from wavewatch.loading.opening import HEAD, Allowance, PastLimit, Stream, decompressed, mapped, opened
from wavewatch.loading.pairing import Source, into_series, same_moment
from wavewatch.loading.registry import all_readers, binary_readers
from wavewatch.loading.sources import supplied_sources
from wavewatch.model.common import InvalidRecord
from wavewatch.model.findings import Findings
from wavewatch.model.saved import SavedFile, UnreadFile
from wavewatch.model.sources import LARGEST_SOURCE, SOURCE_SUFFIXES, SourceFile

_DEEPEST_ARCHIVE = 3
_EMPTY = "the file is empty"
_UNKNOWN_TEXT = "it is text of an unknown kind"
_MOST_LISTED = 1000
_MOST_SOURCES = 32


class _Read(NamedTuple):
    name: str
    reader: Reader
    reading: Reading


def load(paths: Sequence[Path], names: Sequence[str] = (), limits: Limits = Limits()) -> Findings:
    """Raises FormatError only if nothing can be read. `names` replace the paths in messages and results."""
    case = _Case(limits)
    for index, path in enumerate(paths):
        case.add(path, _encodable(names[index] if names else path))
    if not case.found:
        raise FormatError(_refusal(case.unread))
    return case.findings()


def _encodable(name: str | Path) -> str:
    """A file's name need not be UTF-8, and JSON must be."""
    return str(name).encode(errors="backslashreplace").decode()


class _Case:
    def __init__(self, limits: Limits) -> None:
        self.found: list[_Read] = []
        self.unread: list[UnreadFile] = []
        self._limits, self._file_count = limits, 0
        self._notes: list[str] = []
        self._opened: set[object] = set()
        self._sources: dict[str, bytes] = {}

    def add(self, path: Path, name: str) -> None:
        found, unread, file_count = len(self.found), len(self.unread), self._file_count
        try:
            if not path.is_dir():
                self._add_file(path, name, named=True)
                self._keep_source(path, name)
            else:
                for each in archives.in_folder(path, self._limits.files):
                    self._add_file(each, _encodable(name / each.relative_to(path)), named=False)
            if (found, unread) == (len(self.found), len(self.unread)) and not self._notes:
                raise FormatError("it holds no files")
        except (FormatError, OSError) as error:
            del self.found[found:], self.unread[unread:]
            self._file_count = file_count
            self._refuse(name, error, named=True)

    def _keep_source(self, path: Path, name: str) -> None:
        if name.lower().endswith(SOURCE_SUFFIXES) and path.is_file() and len(self._sources) < _MOST_SOURCES:
            with path.open("rb") as file:
                self._sources[name] = file.read(LARGEST_SOURCE + 1)

    def _add_file(self, path: Path, name: str, named: bool) -> None:
        if (identity := _identity(path)) in self._opened:
            self._notes.append(f"{name} is given twice, and counts once.")
            return
        self._opened.add(identity)
        found, allowance = len(self.found), Allowance(self._limits.unpacked_bytes)
        try:
            with opened(path, allowance) as stream:
                self._add_stream(stream, name, named, allowance, depth=0)
        except FormatError as error:
            if isinstance(error, PastLimit):
                if named or self._file_count > self._limits.files:
                    raise
                del self.found[found:]
            self._refuse(name, error, named)

    def _add_stream(self, stream: Stream, name: str, named: bool, allowance: Allowance, depth: int) -> None:
        self._file_count += 1
        archives.require_at_most(self._file_count, self._limits.files)
        if not named and is_source_code(name):
            raise ForeignFile("it is source code or documentation")
        if not archives.is_archive(stream.peek()):
            return self._add_readings(stream, name, named)
        if depth == _DEEPEST_ARCHIVE:
            raise FormatError(f"archives are read {_DEEPEST_ARCHIVE} deep, and it lies deeper")
        for member, content in archives.members(stream, allowance, self._limits.files):
            inner = f"{name}/{printable(member.removeprefix('./'))}"
            try:
                if isinstance(content, FormatError):
                    raise content
                self._add_stream(decompressed(content, allowance), inner, False, allowance, depth + 1)
            except PastLimit:
                raise
            except FormatError as error:
                self._refuse(inner, error, named=False)
        return None

    def _add_readings(self, stream: Stream, name: str, named: bool) -> None:
        try:
            outcomes = list(_read(stream, self._limits))
        except InvalidRecord as error:
            raise FormatError(str(error)) from error
        except MemoryError as error:
            raise FormatError("there is not enough memory to read it") from error
        for reader, reading in outcomes:
            if isinstance(reading, FormatError):
                self._refuse(name, reading, named)
            elif original := self._copied_from(reader, reading):
                self._notes.append(f"{name} is a copy of {original}, and counts once.")
            else:
                self.found.append(_Read(name, reader, reading))

    def _refuse(self, name: str, error: Exception, named: bool) -> None:
        skipped = isinstance(error, ForeignFile) and not named
        self.unread.append(UnreadFile(file=name, reason=printable(str(error)), skipped=skipped, named=named))

    def _copied_from(self, reader: Reader, reading: Reading) -> str | None:
        """Equal text can be two looks at a hang. A dump holds its time, so an equal one is a copy."""
        if isinstance(reader, BinaryReader) and len(reading.raw_looks) == 1:
            for name, _, other in self.found:
                if len(other.raw_looks) == 1 and same_moment(reading.raw_looks[0], other.raw_looks[0]):
                    return name
        return None

    def findings(self) -> Findings:
        found = self.found
        sources = [
            Source(name, reader.kind, raw_look, order_is_time=not isinstance(reader, BinaryReader))
            for name, reader, reading in found
            for raw_look in reading.raw_looks
        ]
        # A log can print a report again and again. Its last counts.
        gpus = {
            (each.name, each.reader.kind, gpu.pci_address, gpu.index, gpu.uuid): gpu
            for each in found
            for gpu in each.reading.gpus
        }.values()
        # That a rank wrote nothing is evidence too.
        saved = [(each.name, each.reading.saved) for each in found if each.reading.saved]
        saved += [(each.file, SavedFile(kind="output")) for each in self.unread if each.reason == _EMPTY]
        series = into_series(sources)
        supplied = supplied_sources(series, self._sources)
        unread = [self._explained(each, supplied.get(each.file)) for each in self.unread]
        unread = [each for each in unread if each.reason]
        unread.sort(key=lambda each: (not each.named, each.skipped))
        left_out = [f"{len(unread) - _MOST_LISTED:,} more files were not read."] * (
            len(unread) > _MOST_LISTED
        )
        notes = (f"{each.name}: {note}" for each in found for note in each.reading.notes)
        return Findings(
            series=series,
            events=tuple(event for each in found for event in each.reading.events),
            gpus=tuple({repr(gpu): gpu for gpu in gpus}.values()),  # two looks list the same GPUs
            notes=(*self._notes, *dict.fromkeys(notes), *left_out),
            files=tuple(with_name(file, name) for name, file in saved),
            unread=tuple(unread[:_MOST_LISTED]),
            source_files=tuple(each for each in supplied.values() if not each.problem),
        )

    def _explained(self, unread: UnreadFile, source: SourceFile | None) -> UnreadFile:
        """With no reason, if it has been read as source code after all."""
        if source:
            return replace(unread, reason=source.problem or "")
        if unread.file in self._sources and unread.reason == _UNKNOWN_TEXT:
            return replace(unread, reason="it is source code, and no wave is in a file of that name")
        return unread


def _read(stream: Stream, limits: Limits) -> Iterator[tuple[Reader, Reading | FormatError]]:
    head = stream.peek()[:HEAD]
    if not head:
        raise ForeignFile(_EMPTY)
    if reader := next((each for each in binary_readers() if each.recognises(head)), None):
        data = mapped(stream)
        if reader.holds_it_whole and len(data) > limits.held_bytes:
            raise FormatError(
                f"{reader.kind} are read up to {limits.held_bytes >> 20:,} MiB, and it is larger"
            )
        yield reader, reader.read(data)
        return
    if head.startswith(MAGIC):
        if len(head) < 64:
            raise FormatError(f"the file is cut: it ends at byte {len(head)}, inside its ELF header")
        raise ForeignFile("it is an ELF file, but no GPU core dump")
    if (text := plain_text(head)) is None:
        raise ForeignFile("it is a binary file of an unknown kind")
    from wavewatch.loading.streaming import CHUNK, read_text

    chunks = plain_chunks(iter(functools.partial(stream.read, CHUNK), b""), head)
    if not (outcomes := read_text(chunks, text, limits.held_bytes)):
        raise ForeignFile(_UNKNOWN_TEXT if text.strip() else f"{_EMPTY}, but for white space")
    yield from outcomes


def _identity(path: Path) -> object:
    """Equal for two paths of one file."""
    try:
        status = path.stat()
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path


def _refusal(unread: Sequence[UnreadFile]) -> str:
    shown = sorted(unread, key=lambda each: (not each.named, each.skipped))[:3]
    text = "; ".join(f"{each.file}: {each.reason}" for each in shown)
    text += f"; {len(unread) - 3:,} more cannot be read either" * (len(unread) > 3)
    if any(each.reason.startswith("it is ") for each in shown):
        text += "; wavewatch reads: " + ", ".join(sorted({each.kind for each in all_readers()}))
    return text

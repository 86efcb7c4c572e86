"""The section table of a 64-bit little-endian ELF file, read in place.

A whole-chip dump has 845,217 sections, too many for a library that makes an object of each.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from wavewatch.formats.errors import FormatError

MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_NO_BITS = 8
_INDEX_IN_SECTION_ZERO = 0xFFFF


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    row_size: int


class Elf:
    def __init__(self, data: memoryview) -> None:
        if len(data) < _HEADER.size:
            raise FormatError(f"the file is cut: it ends at byte {len(data)}, inside its header")
        ident, *_, table_offset, _, _, _, _, row_size, count, names = _HEADER.unpack_from(data)
        if ident[:6] != MAGIC + b"\x02\x01":
            raise FormatError("it is no 64-bit little-endian ELF file")
        if not table_offset:
            raise FormatError("the file is cut: its writer ended before the section table")
        if row_size != _SECTION.size:
            raise FormatError(f"the file is damaged: its section table has rows of {row_size} bytes")
        self.data = data
        self._table = self._take_table(table_offset, 1)
        self.count: int = 1
        first = self.section(0)
        self.count = count or first.size
        self._table = self._take_table(table_offset, self.count)
        self.names_index: int = first.link if names == _INDEX_IN_SECTION_ZERO else names
        self._low_type_bytes = self._table[4 :: _SECTION.size].tobytes()

    def _take_table(self, offset: int, count: int) -> memoryview:
        end = offset + count * _SECTION.size
        if end > len(self.data):
            raise FormatError(
                f"the file is cut: it has {len(self.data):,} bytes, and its section table ends at {end:,}"
            )
        return self.data[offset:end]

    def section(self, index: int) -> Section:
        if not 0 <= index < self.count:
            raise FormatError(f"the file is damaged: it refers to section {index}, and has {self.count}")
        return Section._make(_SECTION.unpack_from(self._table, index * _SECTION.size))

    def of_type(self, wanted: int) -> Iterator[tuple[int, Section]]:
        index = self._low_type_bytes.find(wanted & 0xFF)
        while index >= 0:
            section = Section._make(_SECTION.unpack_from(self._table, index * _SECTION.size))
            if section.type == wanted:
                yield index, section
            index = self._low_type_bytes.find(wanted & 0xFF, index + 1)

    def content(self, section: Section) -> memoryview:
        if section.type == _NO_BITS:
            return self.data[:0]
        if section.offset + section.size > len(self.data):
            raise FormatError(f"the file is cut or damaged: a section at byte {section.offset:,} overruns it")
        return self.data[section.offset : section.offset + section.size]

    def named(self, name: str) -> Section | None:
        names, wanted = self.content(self.section(self.names_index)), name.encode() + b"\0"
        sections = map(self.section, range(self.count))
        return next(
            (s for s in sections if names[s.name_offset : s.name_offset + len(wanted)] == wanted), None
        )


def string_at(table: memoryview | bytes, offset: int, longest: int = 16_384) -> str:
    return bytes(table[offset : offset + longest]).partition(b"\0")[0].decode(errors="replace")

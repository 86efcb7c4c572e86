"""The tree of tables in a CUDA core dump: each section names its parent table, and a row in it."""

import struct
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from wavewatch.formats.cuda.layout import Layout
from wavewatch.formats.elf import Elf, Section
from wavewatch.formats.errors import FormatError

Row = tuple[int, ...]
_LARGEST_TABLE = 16 * 2**20


class RowId(NamedTuple):
    table: int
    row: int


class Tables:
    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self._children: dict[int, dict[int, int]] = {}
        self._visits: Counter[int] = Counter()
        self._unread = len(elf.data)

    def child(self, kind: int, table: int, row: int) -> int | None:
        """The section of this kind below a row. A kind is indexed when it is first asked for."""
        if kind not in self._children:
            self._children[kind] = {s.link << 32 | s.info: index for index, s in self.elf.of_type(kind)}
        return self._children[kind].get(table << 32 | row)

    def below(self, parent: RowId, kind: int, layout: Layout) -> Iterator[tuple[RowId, Row]]:
        table = self.child(kind, *parent)
        if table is not None:
            for number, row in enumerate(self.rows(self.elf.section(table), layout)):
                yield RowId(table, number), row

    def everywhere(self, kind: int, layout: Layout) -> Iterator[tuple[RowId, Row]]:
        for table, section in self.elf.of_type(kind):
            for number, row in enumerate(self.rows(section, layout)):
                yield RowId(table, number), row

    def require_all_read(self, kind: int, layout: Layout) -> None:
        """A table that has lost its parent would make a hung GPU look empty."""
        if self._visits[kind] != sum(1 for _ in self.elf.of_type(kind)):
            raise FormatError(f"the file is damaged: a {layout.name} table belongs to no other table")

    def content(self, section: Section) -> memoryview:
        """Each section is read once, so sections that overlap cannot multiply the work."""
        content = self.elf.content(section)
        self._unread -= len(content)
        if self._unread < 0:
            raise FormatError("the file is damaged: its sections overlap")
        return content

    def rows(self, section: Section, layout: Layout) -> list[Row]:
        if section.size > _LARGEST_TABLE:
            raise FormatError(f"the file is damaged: a {layout.name} table has {section.size:,} bytes")
        self._visits[section.type] += 1
        content, size = self.content(section), section.row_size or section.size
        if not content:
            return []
        if size < layout.oldest_size or len(content) % size:
            where = f"the {layout.name} table at byte {section.offset:,}"
            raise FormatError(f"the file is damaged: {where} has rows of {size} bytes")
        spare = size - layout.fields.size
        if spare >= 0:
            return list(struct.iter_unpack(f"{layout.fields.format}{spare}x", content))
        starts = range(0, len(content), size)
        return [layout.fields.unpack(bytes(content[at : at + size]) + bytes(-spare)) for at in starts]

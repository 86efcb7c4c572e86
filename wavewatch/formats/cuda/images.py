"""The code images of a dump: which function, source line and bytes lie at an address."""

import re
import struct
from functools import cached_property
from typing import NamedTuple

from wavewatch.formats.cuda.lines import Line, inline_chain, sequence_at
from wavewatch.formats.elf import Elf, Section, string_at
from wavewatch.formats.errors import FormatError
from wavewatch.model.places import Frame

_PROGRAM, _SYMBOLS = 1, 2
_EXECUTABLE = 4
_FUNCTION = 2
_SYMBOL = struct.Struct("<IBxxxQQ")
_TOOLKIT = re.compile(r"/targets/[^/]+/include/|/(cuda[^/]*|cu\d+)/(bin/\.\./)?include/|/triton/language/")


class CodeRange(NamedTuple):
    start: int
    content: memoryview
    image: "Image"


class Image:
    def __init__(self, data: memoryview) -> None:
        self._elf = Elf(data)
        self._sequences: list[list[Line]] = []

    def ranges(self) -> list[CodeRange]:
        return [
            CodeRange(section.address, self._elf.content(section), self)
            for _, section in self._elf.of_type(_PROGRAM)
            if section.flags & _EXECUTABLE and section.address
        ]

    @cached_property
    def _functions(self) -> list[tuple[int, int, int, Section]]:
        found = []
        for _, table in self._elf.of_type(_SYMBOLS):
            content, names = self._elf.content(table), self._elf.section(table.link)
            whole = content[: len(content) - len(content) % _SYMBOL.size]
            for name, info, start, size in _SYMBOL.iter_unpack(whole):
                if info & 0xF == _FUNCTION and start:
                    found.append((size, start, name, names))
        return sorted(found)  # smallest first: a kernel's symbol also spans its local functions

    def function_at(self, address: int) -> str | None:
        for size, start, name, names in self._functions:
            if start <= address < start + size:
                # A local function is called $kernel$function.
                return string_at(self._elf.content(names), name).rpartition("$")[2] or None
        return None

    def _debug_section(self, name: str) -> bytes:
        section = self._elf.named(name)
        return bytes(self._elf.content(section)) if section else b""

    @cached_property
    def _line_table(self) -> bytes:
        return self._debug_section(".debug_line")

    @cached_property
    def _inlined_names(self) -> bytes:
        return self._debug_section(".debug_str")

    def _lines_at(self, address: int) -> list[Line]:
        rows = next((r for r in self._sequences if r[0].address <= address < r[-1].address), None)
        if rows is None:
            rows = sequence_at(self._line_table, address)
            if not rows:
                return []
            self._sequences.append(rows)
        return inline_chain(rows, address)

    def frames_at(self, address: int, shown_pc: int) -> list[Frame]:
        function, pc = self.function_at(address), hex(shown_pc)
        frames = [
            Frame(
                function=(string_at(self._inlined_names, row.name_offset) or None)
                if row.caller
                else function,
                file=row.file,
                line=row.line or None,
                pc=pc,
                inlined=bool(row.caller),
                toolkit=bool(row.file and _TOOLKIT.search(row.file)),
            )
            for row in self._lines_at(address)
        ]
        return frames or [Frame(function=function, pc=pc)]


class AddressSpace:
    """The loaded code of one context."""

    def __init__(self, images: list[memoryview]) -> None:
        self._ranges: list[CodeRange] = []
        self.damaged_images = 0
        for data in images:
            try:
                self._ranges += Image(data).ranges()
            except FormatError:
                self.damaged_images += 1

    def range_at(self, address: int) -> CodeRange | None:
        return next((r for r in self._ranges if r.start <= address < r.start + len(r.content)), None)

    def function_at(self, address: int) -> str | None:
        code = self.range_at(address)
        return code.image.function_at(address) if code else None

    def frames_at(self, address: int, shown_pc: int) -> list[Frame]:
        code = self.range_at(address)
        return code.image.frames_at(address, shown_pc) if code else [Frame(pc=hex(shown_pc))]

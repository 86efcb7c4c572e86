"""Source lines from a code image's DWARF line table, with NVIDIA's record of inlined calls.

General DWARF libraries skip that record, and then give only the line inside a CUDA header.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

_END_SEQUENCE, _SET_ADDRESS, _INLINED_CALL = 1, 2, 0x90
_DEEPEST_INLINING = 64


class Line(NamedTuple):
    address: int
    file: str | None
    line: int
    caller: int  # the row of this sequence that it was inlined into, from 1; 0 for none
    name_offset: int  # of the inlined function, in .debug_str


class _Cursor:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def take(self, fields: str) -> tuple[int, ...]:
        values = struct.unpack_from(fields, self.data, self.at)
        self.at += struct.calcsize(fields)
        return values

    def number(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise ValueError("a number does not end")

    def text(self) -> str:
        end = self.data.index(0, self.at)
        value, self.at = self.data[self.at : end].decode(errors="replace"), end + 1
        return value


def sequence_at(table: bytes, address: int) -> list[Line]:
    """The rows of the function that holds `address`; the last marks its end. Empty if there are none."""
    start = 0
    try:
        while start < len(table):
            length, version = struct.unpack_from("<IH", table, start)
            end = start + 4 + length
            if 2 <= version <= 4:
                for rows in _sequences(_Cursor(table, start + 6), version, end, address):
                    if rows[0].address <= address < rows[-1].address:
                        return rows
            start = end
    except (IndexError, OverflowError, ValueError, ZeroDivisionError, struct.error):
        pass  # Lines are an extra: the waves of a dump with damaged lines are still worth showing.
    return []


def inline_chain(rows: list[Line], address: int) -> list[Line]:
    """The line at `address`, then each line that it was inlined into."""
    index = bisect_right(rows, address, key=lambda row: row.address) - 1
    chain = [rows[index]]
    while 0 < chain[-1].caller <= index and len(chain) < _DEEPEST_INLINING:
        index = chain[-1].caller - 1
        chain.append(rows[index])
    return chain


def _read_files(cursor: _Cursor) -> list[str | None]:
    folders = ["", *iter(cursor.text, "")]
    files: list[str | None] = [None]
    for name in iter(cursor.text, ""):
        folder, _time, _size = cursor.number(), cursor.number(), cursor.number()
        files.append(name if name.startswith("/") or not folder else f"{folders[folder]}/{name}")
    return files


def _sequences(cursor: _Cursor, version: int, end: int, wanted: int) -> Iterator[list[Line]]:
    (header_length,) = cursor.take("<I")
    program = cursor.at + header_length
    step, line_base, line_range, first_special = cursor.take("<BxxbBB" if version == 4 else "<BxbBB")
    argument_counts = cursor.take(f"<{max(first_special - 1, 0)}B")
    files = _read_files(cursor)
    cursor.at = program
    rows: list[Line] = []
    address, file, line, caller, name = 0, 1, 1, 0, 0
    while cursor.at < end:
        opcode = cursor.data[cursor.at]
        cursor.at += 1
        emit = opcode == 1
        if opcode >= first_special:
            steps, lines = divmod(opcode - first_special, line_range)
            address, line, emit = address + steps * step, line + line_base + lines, True
        elif opcode == 0:
            after = cursor.number() + cursor.at
            (extended,) = cursor.take("<B")
            if extended == _SET_ADDRESS:
                (address,) = cursor.take("<Q")
            elif extended == _INLINED_CALL:
                caller, name = cursor.number(), cursor.number()
            elif extended == _END_SEQUENCE:
                if rows:
                    yield [*rows, Line(address, None, 0, 0, 0)]
                rows, address, file, line, caller, name = [], 0, 1, 1, 0, 0
            cursor.at = after
        elif opcode == 2:
            address += cursor.number() * step
        elif opcode == 3:
            line += cursor.number(signed=True)
        elif opcode == 4:
            file = cursor.number()
        elif opcode == 8:
            address += (255 - first_special) // line_range * step
        elif opcode == 9:
            address += cursor.take("<H")[0]
        else:
            for _ in range(argument_counts[opcode - 1]):
                cursor.number()
        # Functions that were never loaded lie at 0, and can be most of a large library.
        if emit and (rows or 0 < address <= wanted):
            rows.append(Line(address, files[file] if file < len(files) else None, line, caller, name))

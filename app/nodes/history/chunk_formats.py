"""How an hour of one card or partition is stored; docs/scale.md describes both versions.

A plane is the same byte of every point. The bytes in a plane are alike, so planes compress well.
"""

import functools
import struct
import threading
from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence

import msgspec
import zstandard

from wavewatch.app.nodes.history.formats import (
    GAUGES_BYTES,
    LOW_32_BITS,
    NewerFormat,
    Points,
    from_little_endian,
    resized,
)

_FIRST_HEADER = struct.Struct("<BHI")  # the version, the gauges in a point, and the points
_PARTS = msgspec.msgpack.Decoder(tuple[bytes, memoryview, memoryview, memoryview])
_LOWER = [position for position in range(GAUGES_BYTES) if position % 4 < 2]
_UPPER = [position + 2 for position in _LOWER]


class _Decompressor(threading.local):
    """Making one costs as much as using it, and threads cannot share one."""

    def __init__(self) -> None:
        self.run = zstandard.ZstdDecompressor().decompress


_decompressor = _Decompressor()


def pack_chunk(points: Points) -> bytes:
    """The floats' lower halves are often noise, which would spoil the compression of their upper halves."""
    rows, first = b"".join(points.gauges), points.gauges[0]
    lower = b"".join([rows[at::GAUGES_BYTES] for at in _LOWER])
    upper = b"".join([rows[at::GAUGES_BYTES].translate(_xor_table(first[at])) for at in _UPPER])
    times = _packed_times(tuple(points.times_ms), tuple(points.identities))
    parts = (
        bytes(map(first.__getitem__, _UPPER)),
        times,
        zstandard.compress(lower, 1),
        zstandard.compress(upper, 1),
    )
    return b"\x02" + msgspec.msgpack.encode(parts)


@functools.cache
def _xor_table(mask: int) -> bytes:
    return bytes(byte ^ mask for byte in range(256))


@functools.lru_cache(1)  # a node's cards have the same
def _packed_times(times_ms: tuple[int, ...], identities: tuple[int, ...]) -> bytes:
    offsets = [(identity - ms) & LOW_32_BITS for ms, identity in zip(times_ms, identities, strict=True)]
    columns = struct.pack(f"<{len(times_ms)}i", *times_ms), struct.pack(f"<{len(offsets)}I", *offsets)
    return zstandard.compress(b"".join(column[at::4] for column in columns for at in range(4)), 1)


class Chunk(ABC):
    """Gives some points without unpacking the others."""

    times_ms: Sequence[int]

    @abstractmethod
    def identities(self) -> Sequence[int]: ...

    @abstractmethod
    def gauges(self, indexes: Sequence[int]) -> list[bytes]: ...

    def points(self) -> Points:
        return Points([*self.times_ms], [*self.identities()], self.gauges(range(len(self.times_ms))))


class _Version1(Chunk):
    def __init__(self, packed: bytes) -> None:
        self._count: int = _FIRST_HEADER.unpack_from(packed)[2]
        self._planes = _decompressor.run(packed[_FIRST_HEADER.size :])
        self.times_ms = _column("i", self._planes, self._count, 0)

    def identities(self) -> Sequence[int]:
        return _column("I", self._planes, self._count, 4)

    def gauges(self, indexes: Sequence[int]) -> list[bytes]:
        return [resized(self._planes[8 * self._count + index :: self._count]) for index in indexes]


class _Version2(Chunk):
    def __init__(self, packed: bytes) -> None:
        self._first, times, *self._halves = _PARTS.decode(memoryview(packed)[1:])
        self._times = _decompressor.run(times)
        self._count = len(self._times) // 8
        self.times_ms = _column("i", self._times, self._count, 0)

    def identities(self) -> Sequence[int]:
        offsets = _column("I", self._times, self._count, 4)
        return [(ms + offset) & LOW_32_BITS for ms, offset in zip(self.times_ms, offsets, strict=True)]

    def gauges(self, indexes: Sequence[int]) -> list[bytes]:
        masks, count, width = self._first * len(indexes), self._count, 2 * len(self._first)
        planes = map(_decompressor.run, self._halves)
        lower, upper = (b"".join([half[index::count] for index in indexes]) for half in planes)
        halves = array("H", masks * 2)
        halves[0::2] = array("H", lower)
        halves[1::2] = array("H", (int.from_bytes(upper) ^ int.from_bytes(masks)).to_bytes(len(masks)))
        rows = halves.tobytes()
        found = [rows[start : start + width] for start in range(0, len(rows), width)]
        return found if width == GAUGES_BYTES else [*map(resized, found)]


def open_chunk(packed: bytes) -> Chunk:
    if packed[0] == 1:
        return _Version1(packed)
    if packed[0] == 2:
        return _Version2(packed)
    raise NewerFormat(packed[0])


def _column(typecode: str, planes: bytes, count: int, first_plane: int) -> Sequence[int]:
    """The 32-bit numbers that four planes hold."""
    packed = bytearray(4 * count)
    for at in range(4):
        packed[at::4] = planes[(first_plane + at) * count : (first_plane + at + 1) * count]
    return from_little_endian(typecode, packed)

"""How gauges are stored. Each form begins with a version byte; docs/scale.md describes them."""

import array
import math
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import zstandard

from wavewatch.model.pulse import GAUGES, Gauges

GAUGES_BYTES = 4 * len(GAUGES)
_VALUES_OF = attrgetter(*GAUGES)
_FLOATS = struct.Struct(f"<{len(GAUGES)}f")
_LARGEST = 3.4e38  # of a 32-bit float
_UNKNOWN = struct.pack("<f", math.nan)
_VERSION = 1
_SAMPLE = msgspec.msgpack.Decoder(tuple[list[str], bytes])
_CHUNK_HEADER = struct.Struct("<BHI")  # the version, the gauges in a point, and the points
_TIMES = struct.Struct("<iI")  # milliseconds into the hour; the low bits of the node's own milliseconds


class NewerFormat(Exception):
    def __init__(self, version: int) -> None:
        super().__init__(f"stored gauges have version {version}, from a newer wavewatch")


def unit_name(pci_address: str, partition: str | None) -> str:
    return pci_address if partition is None else f"{pci_address}/{partition[:64]}".replace("\0", "\ufffd")


def pack_gauges(gauges: Gauges) -> bytes:
    """32-bit floats, with NaN for what is unknown or too large."""
    values = _VALUES_OF(gauges)
    try:
        return _FLOATS.pack(*values)
    except (struct.error, OverflowError):
        return _FLOATS.pack(*[math.nan if v is None or abs(v) >= _LARGEST else v for v in values])


def unpack_gauges(packed: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(packed) // 4}f", packed)


def from_little_endian(typecode: str, packed: bytes | bytearray) -> "array.array[Any]":
    """Unlike struct, it makes a number only of those that are looked at."""
    numbers = array.array(typecode, packed)
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers


def rounded(values: Iterable[float], decimals: int) -> list[float | None]:
    """Several times as fast as round(): a sum as large as `shift` has no room for a fraction."""
    scale, shift = 10.0 ** min(decimals, 12), 1.5 * 2**52
    return [(each * scale + shift - shift) / scale if each == each else None for each in values]


def pack_sample(units: Sequence[str], gauges: bytes) -> bytes:
    return b"\x01" + msgspec.msgpack.encode((units, gauges))


def has_unit(sample: bytes, unit: str) -> bool:
    return unit in _unpack_sample(sample)[0]


def _unpack_sample(sample: bytes) -> tuple[list[str], bytes]:
    if sample[0] != _VERSION:
        raise NewerFormat(sample[0])
    return _SAMPLE.decode(sample[1:])


def ms_into(hour: int, at: float) -> int:
    return round((at - hour * 3600) * 1000)


def points_by_unit(
    hour: int, samples: Iterable[Sequence[Any]], only: str | None = None
) -> dict[str, list[bytes]]:
    """From rows of `at`, `sent_ms` and `gauges`. A point is its times, and then its gauges."""
    decoded = []
    for at, sent_ms, sample in samples:
        units, gauges = _unpack_sample(sample)
        times = _TIMES.pack(ms_into(hour, at), sent_ms & 0xFFFFFFFF)
        decoded.append(((units, len(gauges) // len(units)), times, gauges))
    points: dict[str, list[bytes]] = defaultdict(list)
    for (units, width), group in groupby(decoded, itemgetter(0)):  # nearly always there is one
        alike = list(group)
        for unit, position in {unit: position for position, unit in enumerate(units)}.items():
            if only in (None, unit):
                own = slice(position * width, (position + 1) * width)
                found = [times + gauges[own] for _, times, gauges in alike]
                points[unit] += found if width == GAUGES_BYTES else map(_resized, found)
    return points


def point_ms(point: bytes) -> int:
    """Into its hour."""
    return int.from_bytes(point[:4], "little", signed=True)


def point_identity(point: bytes) -> bytes:
    """Equal for a repeat of the pulse."""
    return point[4 : _TIMES.size]


def point_gauges(point: bytes) -> bytes:
    return point[_TIMES.size :]


def pack_chunk(points: Sequence[bytes]) -> bytes:
    """The first bytes of all points, then the second bytes, and so on, since those are alike."""
    rows, width = b"".join(points), _TIMES.size + GAUGES_BYTES
    planes = b"".join([rows[position::width] for position in range(width)])
    return _CHUNK_HEADER.pack(_VERSION, len(GAUGES), len(points)) + zstandard.compress(planes, 1)


class Chunk:
    """Gives single points without unpacking the others."""

    def __init__(self, packed: bytes) -> None:
        if packed[0] != _VERSION:
            raise NewerFormat(packed[0])
        self._count: int = _CHUNK_HEADER.unpack_from(packed)[2]
        self._planes = zstandard.decompress(packed[_CHUNK_HEADER.size :])

    def times_ms(self) -> Sequence[int]:
        times, count = bytearray(4 * self._count), self._count
        for position in range(4):
            times[position::4] = self._planes[position * count : (position + 1) * count]
        return from_little_endian("i", times)

    def point(self, index: int) -> bytes:
        return _resized(self._planes[index :: self._count])

    def points(self) -> list[bytes]:
        return [self.point(index) for index in range(self._count)]


def _resized(point: bytes) -> bytes:
    """Another release has fewer gauges or more, and always at the end."""
    width = _TIMES.size + GAUGES_BYTES
    return point[:width] + _UNKNOWN * ((width - len(point)) // 4)

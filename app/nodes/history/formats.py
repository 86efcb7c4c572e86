"""How gauges are stored. Each form begins with a version byte; docs/scale.md describes them."""

import array
import math
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec

from wavewatch.model.pulse import GAUGES, Gauges

GAUGES_BYTES = 4 * len(GAUGES)
LOW_32_BITS = 0xFFFFFFFF
_VALUES_OF = attrgetter(*GAUGES)
_FLOATS = struct.Struct(f"<{len(GAUGES)}f")
_LARGEST = 3.4e38  # of a 32-bit float
_UNKNOWN = struct.pack("<f", math.nan)
_VERSION = 1
_Sample = tuple[float, int, bytes]  # `at`, `sent_ms` and `gauges`
_SAMPLE = msgspec.msgpack.Decoder(tuple[list[str], bytes])


class Points(NamedTuple):
    """Of one card or partition in one hour."""

    times_ms: list[int]  # into the hour
    identities: list[int]  # the low bits of the node's own milliseconds, which are equal for a repeat
    gauges: list[bytes]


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


def points_by_unit(hour: int, samples: Iterable[_Sample], only: str | None = None) -> dict[str, Points]:
    found: dict[str, Points] = defaultdict(lambda: Points([], [], []))
    for places, alike in _by_layout(samples):
        ats, sent_ms, packed = zip(*alike, strict=True)
        times_ms = [round((at - hour * 3600) * 1000) for at in ats]
        identities = [each & LOW_32_BITS for each in sent_ms]
        for unit, place in places.items():
            if only in (None, unit):
                points, own = found[unit], map(itemgetter(place), packed)
                points.times_ms.extend(times_ms)
                points.identities.extend(identities)
                points.gauges.extend(own if place.stop - place.start == GAUGES_BYTES else map(resized, own))
    return found


def _by_layout(samples: Iterable[_Sample]) -> list[tuple[dict[str, slice], list[_Sample]]]:
    """Runs of samples that have each unit's gauges in the same place. Only a run's first is decoded."""
    runs: list[tuple[dict[str, slice], list[_Sample]]] = []
    head = b""
    for sample in samples:
        packed = sample[2]
        if not (runs and packed.startswith(head)):
            if packed[0] != _VERSION:
                raise NewerFormat(packed[0])
            units, gauges = _SAMPLE.decode(packed[1:])
            head, width = packed.removesuffix(gauges), len(gauges) // len(units)
            starts = {unit: len(head) + position * width for position, unit in enumerate(units)}
            runs.append(({unit: slice(start, start + width) for unit, start in starts.items()}, []))
        runs[-1][1].append(sample)
    return runs


def resized(gauges: bytes) -> bytes:
    """Another release has fewer gauges or more, and always at the end."""
    return gauges[:GAUGES_BYTES] + _UNKNOWN * ((GAUGES_BYTES - len(gauges)) // 4)

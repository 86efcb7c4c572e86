"""A pulse in two compressed parts: the values that change each time, and the steady rest.

Each pulse has both, so it can be repeated, or go to any server. One that has seen the steady part before
need not read it again.

A new field that differs in each pulse belongs in CHANGING, or the server decodes every steady part again.
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from wavewatch.formats.errors import FormatError
from wavewatch.formats.message_texts import LONGEST_TEXT, has_long_text
from wavewatch.model.common import require, require_time
from wavewatch.model.messages import PulseMessage
from wavewatch.model.processes import Process
from wavewatch.model.pulse import GAUGES, CollectorHealth, Gauges, GpuReading, GpuUse, PoolUsage
from wavewatch.model.queues import Queue, QueueGroup

MEDIA_TYPE = "application/vnd.wavewatch.pulse"
LARGEST_PART = 4 * 2**20
# Each of these fields is a column of `Changing`.
CHANGING: dict[type, tuple[str, ...]] = {
    GpuReading: ("gauges", "evidence", "queues", "queue_groups"),
    PoolUsage: ("used_bytes",),
    GpuUse: ("memory_bytes", "resident_waves"),
    Process: ("cpu_percent", "io_bytes_per_s"),
    CollectorHealth: ("duration_s",),
}
_HEADER = {"id": "-", "at": 0, "age_s": 0, "uptime_s": None}  # as the steady part has it
_VERSION = b"\x01"  # neither JSON nor zstd begins so
_Decoded = TypeVar("_Decoded")

GaugeRow: Any = msgspec.defstruct(
    "GaugeRow", [(name, float | None, None) for name in GAUGES], array_like=True, gc=False
)


class Changing(msgspec.Struct, gc=False):
    """A column has a value for each of its records, in the pulse's order."""

    id: str
    at: float
    age_s: float = 0
    uptime_s: float | None = None
    gauges: tuple[GaugeRow, ...] = ()
    evidence: tuple[str | None, ...] = ()
    queues: tuple[tuple[Queue, ...], ...] = ()
    queue_groups: tuple[tuple[QueueGroup, ...], ...] = ()
    used_bytes: tuple[int | None, ...] = ()
    memory_bytes: tuple[int | None, ...] = ()
    resident_waves: tuple[int | None, ...] = ()
    cpu_percent: tuple[float | None, ...] = ()
    io_bytes_per_s: tuple[float | None, ...] = ()
    duration_s: tuple[float | None, ...] = ()

    def __post_init__(self) -> None:
        require(0 < len(self.id) <= 64, "a message id has 1 to 64 characters")
        require_time(self.at)


def is_packed(body: bytes) -> bool:
    return body.startswith(_VERSION)


def pack(body: bytes) -> bytes:
    """From a PulseMessage's JSON, with every field."""
    try:
        steady = msgspec.json.decode(body)
        changing = {name: steady[name] for name in _HEADER}
        for name, records in _columns(steady["pulse"], dict.__getitem__):
            column = [record.pop(name) for record in records]
            if any(value not in (None, []) for value in column):
                changing[name] = column
        changing["gauges"] = [[each[name] for name in GAUGES] for each in changing.get("gauges", ())]
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise FormatError(f"this is no whole pulse: {error}") from error
    parts = [zlib.compress(msgspec.json.encode(each)) for each in (steady | _HEADER, changing)]
    return _VERSION + msgspec.msgpack.encode(parts)


def parts_of(packed: bytes) -> tuple[bytes, bytes]:
    """The steady and the changing one, still compressed."""
    try:
        return msgspec.msgpack.decode(packed[1:], type=tuple[bytes, bytes])
    except msgspec.DecodeError as error:
        raise FormatError(f"a packed pulse has two parts: {error}") from error


def read_part(part: bytes, kind: type[_Decoded]) -> _Decoded:
    try:
        inflater = zlib.decompressobj()
        text = inflater.decompress(part, LARGEST_PART)
        if not inflater.eof:
            raise FormatError(f"a part of the pulse is cut short, or larger than {LARGEST_PART >> 20} MiB")
        if has_long_text(text):
            raise FormatError(f"the message has a text of more than {LONGEST_TEXT:,} bytes")
        return msgspec.json.decode(text, type=kind)
    except (zlib.error, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(f"a part of the pulse is not valid: {error}") from error


def unpack(packed: bytes) -> PulseMessage:
    steady, rest = parts_of(packed)
    message, changing = read_part(steady, PulseMessage), read_part(rest, Changing)
    changing.gauges = msgspec.convert(changing.gauges, tuple[Gauges, ...], from_attributes=True)
    fill = object.__setattr__  # nobody else has these frozen records yet
    for name in _HEADER:
        fill(message, name, getattr(changing, name))
    for name, records in _columns(message.pulse, getattr):
        for record, value in zip(records, getattr(changing, name), strict=False):
            fill(record, name, value)
    return message


def _columns(pulse: Any, get: Callable[[Any, str], Any]) -> Iterator[tuple[str, list[Any]]]:
    """Each column's name, with the records that its values belong to."""
    readings = get(pulse, "gpus")
    records = {
        GpuReading: readings,
        PoolUsage: [pool for each in readings for pool in get(each, "pools")],
        GpuUse: [use for each in readings for use in get(each, "uses")],
        Process: get(pulse, "processes"),
        CollectorHealth: get(pulse, "collectors"),
    }
    return ((name, records[kind]) for kind, names in CHANGING.items() for name in names)

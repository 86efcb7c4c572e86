"""Prometheus's text format. It is written here since the client library builds the whole page in memory."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

import msgspec
from isal import isal_zlib

from wavewatch.app.core.precedence import give_way

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LINES_AT_ONCE = 2000  # about a millisecond's work, so that other threads never wait for long
_BYTES_AT_ONCE = 2**21
_LONGEST_VALUE = 255
# A zero byte ends the page for Prometheus, and the other control characters have no escape.
_ESCAPES = dict.fromkeys(range(32), "\ufffd") | {ord("\\"): "\\\\", ord('"'): '\\"', ord("\n"): "\\n"}

Sample = tuple[str, float | None]  # its labels, as `labels` writes them, and its value


class Column(NamedTuple):
    """Many samples, which are written several times as fast as one by one."""

    labels: Sequence[str]
    values: Sequence[float]  # NaN is unknown
    decimals: int  # that are kept of a value, before it is scaled
    scale: float = 1


class Present(NamedTuple):
    """Samples whose value is 1."""

    labels: Iterable[str]


class Family(NamedTuple):
    name: str
    help: str
    samples: Iterable[Sample] | Column | Present
    kind: Literal["gauge", "counter"] = "gauge"


def escaped(value: str) -> str:
    value = value[:_LONGEST_VALUE]
    return (
        value if value.isprintable() and '"' not in value and "\\" not in value else value.translate(_ESCAPES)
    )


def labels(values: Mapping[str, object]) -> str:
    known = [(name, value) for name, value in values.items() if value is not None and value != ""]
    return ",".join([f'{name}="{escaped(str(value))}"' for name, value in known])


def write(families: Iterable[Family]) -> Iterator[bytes]:
    """An unknown value has no line, and a family with no line has no heading."""
    for name, about, samples, kind in families:
        heading = f"# HELP {name} {about}\n# TYPE {name} {kind}\n"
        if isinstance(samples, Column):
            pieces = _column(name, samples)
        else:
            pieces = _present(name, samples) if isinstance(samples, Present) else _samples(name, samples)
        for piece in filter(None, pieces):
            yield (heading + piece).encode(errors="replace")
            heading = ""
            give_way()


def _samples(name: str, samples: Iterable[Sample]) -> Iterator[str]:
    lines = (
        f"{name}{{{named}}} {value:.15g}\n" if named else f"{name} {value:.15g}\n"
        for named, value in samples
        if value is not None and math.isfinite(value)
    )
    while piece := "".join(itertools.islice(lines, _LINES_AT_ONCE)):
        yield piece


def _present(name: str, samples: Present) -> Iterator[str]:
    rest = iter(samples.labels)
    while some := list(itertools.islice(rest, _LINES_AT_ONCE)):
        yield _alike(name, some, "1")


def _column(name: str, column: Column) -> Iterator[str]:
    for start in range(0, len(column.labels), _LINES_AT_ONCE):
        some = slice(start, start + _LINES_AT_ONCE)
        named, values = column.labels[some], column.values[some]
        if values[0] == values[-1] and values.count(values[0]) == len(values):
            text = _numbers(values[:1], column.decimals, column.scale)
            yield "" if text == "null" else _alike(name, named, text)
            continue
        texts = (numbers := _numbers(values, column.decimals, column.scale)).split(",")
        if "null" in numbers:
            known = [text != "null" for text in texts]
            named, texts = (list(itertools.compress(each, known)) for each in (named, texts))
        if texts:
            parts = [f"\n{name}{{", "", "} ", ""] * len(texts)
            parts[1::4], parts[3::4] = named, texts
            parts[0], parts[-1] = f"{name}{{", f"{texts[-1]}\n"
            yield "".join(parts)


def _alike(name: str, named: Sequence[str], value: str) -> str:
    between = f"}} {value}\n{name}{{"
    return f"{name}{{{between.join(named)}}} {value}\n"


def _numbers(values: Sequence[float], decimals: int, scale: float) -> str:
    """With commas between them. A JSON encoder writes numbers five times as fast as Python does."""
    steps, shift = 10.0**decimals, 1.5 * 2**52  # a sum that large has no room for a fraction
    divisor = round(steps / scale, 6)
    if scale > 1:  # dividing by a fraction would leave a long tail of digits
        rounded = [(each * steps + shift - shift) * (scale / steps) for each in values]
    else:
        rounded = [(each * steps + shift - shift) / divisor for each in values]
    return msgspec.json.encode(rounded)[1:-1].decode().replace(".0,", ",").removesuffix(".0")


def gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """ISA-L is four times as fast as zlib. It needs no interpreter, so it works while more lines are made."""
    packer = isal_zlib.compressobj(2, wbits=31)
    with ThreadPoolExecutor(1, "gzip") as thread:
        packing = None
        for batch in _batches(pieces):
            packed, packing = packing and packing.result(), thread.submit(packer.compress, batch)
            if packed:
                yield packed
        yield (packing.result() if packing else b"") + packer.flush()


def _batches(pieces: Iterable[bytes]) -> Iterator[bytes]:
    batch: list[bytes] = []
    for piece in pieces:
        batch.append(piece)
        if sum(map(len, batch)) >= _BYTES_AT_ONCE:
            yield b"".join(batch)
            batch = []
    yield b"".join(batch)

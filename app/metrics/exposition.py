"""Prometheus's text format. It is written here since the client library builds the whole page in memory."""

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LINES_AT_ONCE = 4000
_LONGEST_VALUE = 255
# A zero byte ends the page for Prometheus, and the other control characters have no escape.
_ESCAPES = dict.fromkeys(range(32), "\ufffd") | {ord("\\"): "\\\\", ord('"'): '\\"', ord("\n"): "\\n"}

Sample = tuple[str, float | None]  # its labels, as `labels` writes them, and its value


class Family(NamedTuple):
    name: str
    help: str
    samples: Iterable[Sample]
    kind: Literal["gauge", "counter"] = "gauge"


def labels(values: Mapping[str, object]) -> str:
    return ",".join(
        f'{name}="{str(value)[:_LONGEST_VALUE].translate(_ESCAPES)}"'
        for name, value in values.items()
        if value is not None and value != ""
    )


def write(families: Iterable[Family]) -> Iterator[bytes]:
    """An unknown value has no line, and a family with no line has no heading."""
    for name, about, samples, kind in families:
        heading = f"# HELP {name} {about}\n# TYPE {name} {kind}\n"
        lines = (
            f"{name}{{{named}}} {value:.15g}\n" if named else f"{name} {value:.15g}\n"
            for named, value in samples
            if value is not None and math.isfinite(value)
        )
        while chunk := "".join(itertools.islice(lines, _LINES_AT_ONCE)):
            yield (heading + chunk).encode(errors="replace")
            heading = ""


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(1, wbits=31)
    for chunk in chunks:
        if packed := packer.compress(chunk):
            yield packed
    yield packer.flush()

"""Values as the pages word them. None always reads as "unknown"."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from markupsafe import Markup, escape

from wavewatch.diagnosis import labels
from wavewatch.diagnosis.wording import capitalised, count, duration, entry_kind, ranges, short_name, size
from wavewatch.formats.text import escaped, escaped_lines
from wavewatch.model.common import triple_text

UNKNOWN = Markup('<span class="unknown">unknown</span>')
_UNITS = {"_percent": "%", "_watts": " W", "_celsius": " °C", "_mhz": " MHz"}
_SPELLINGS = {"pcie": "PCIe", "dram": "DRAM", "fp64": "FP64", "fp32": "FP32", "fp16": "FP16"}


def clip(text: object, longest: int = 120) -> str:
    whole = str(text)
    return whole if len(whole) <= longest else whole[: longest - 1] + "…"


def utc(seconds: float, form: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def ago(seconds: float, now: float) -> Markup:
    words = f"{duration(now - seconds)} ago" if seconds <= now + 1 else f"in {duration(seconds - now)}"
    words = "just now" if abs(now - seconds) <= 1 else words
    day, _, time = utc(seconds, "%Y-%m-%d %H:%M:%S").partition(" ")
    return Markup(f'<time datetime="{day}T{time}Z" title="{day} {time} UTC">{escape(words)}</time>')


def gauge_label(name: str) -> str:
    for unit in ("_bytes_per_s", "_bytes", *_UNITS):
        name = name.removesuffix(unit)
    return capitalised(" ".join(_SPELLINGS.get(word, word) for word in name.split("_")))


def gauge(value: float, name: str) -> str:
    """A gauge's name ends in its unit."""
    if not math.isfinite(value):
        return "unknown"
    if "_bytes" in name:
        return size(value) + ("/s" if name.endswith("_per_s") else "")
    unit = next((unit for ending, unit in _UNITS.items() if name.endswith(ending)), "")
    return f"{value:.2g}{unit}" if 0.001 < value < 10 else f"{value:,.0f}{unit}"


def markdown(text: str) -> str:
    """One line that a bug tracker shows as it is."""
    line = escaped(" ".join(text.split()))
    return re.sub(r"[\\`*\[\]<>&@#|~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def _or_unknown(word: Callable[..., object]) -> Callable[..., object]:
    return lambda value, *more: UNKNOWN if value is None else word(value, *more)


FILTERS: dict[str, Callable[..., Any]] = {
    "known": _or_unknown(clip),
    "ago": _or_unknown(ago),
    "utc": _or_unknown(utc),
    "duration": _or_unknown(duration),
    "size": _or_unknown(size),
    "gauge": _or_unknown(gauge),
    "number": _or_unknown("{:,}".format),
    "triple": _or_unknown(triple_text),
    "shape": _or_unknown(lambda value: " \N{MULTIPLICATION SIGN} ".join(f"{n:,}" for n in value)),
    "yes_no": _or_unknown(lambda value: "yes" if value else "no"),
    "clip": clip,
    "counted": count,
    "capitalised": capitalised,
    "entry_kind": entry_kind,
    "state_label": labels.state_label,
    "action_label": labels.action_label,
    "cause_label": labels.cause_label,
    "incident_cause": lambda each: labels.incident_cause(each.cause, each.kind, each.verdict),
    "resolution_label": labels.resolution_label,
    "gauge_label": gauge_label,
    "escaped_lines": escaped_lines,
    "markdown": markdown,
    "ranges": ranges,
    "short_name": short_name,
    "zip": lambda firsts, seconds: list(zip(firsts, seconds, strict=True)),
    "prefixed": lambda text, prefix: prefix + text,
    "segment": lambda text: quote(str(text), safe="@:,", errors="replace"),  # one step of a path
}

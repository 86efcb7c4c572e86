"""Text as people paste it, made plain."""

import codecs
import re

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[()][0-9A-B]|\x1b[=>]")
_SAMPLE = 4096


def plain_text(data: bytes) -> str | None:
    """None if the bytes are not text."""
    text = data.decode(_encoding(data), errors="replace")
    # A log that a crash interrupted can hold a run of zero bytes.
    text = _ESCAPES.sub("", text.replace("\0", "").replace("\ufeff", "")).replace("\xa0", " ")
    sample = text[:_SAMPLE]
    odd = sum(1 for char in sample if char == "\ufffd" or (char < " " and char not in "\t\n\r\f\b"))
    if not sample or odd > len(sample) / 10:
        return None
    return re.sub(r"\r+\n?", "\n", text)


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = data[:_SAMPLE:2], data[1:_SAMPLE:2]
    if odd.count(0) > 0.9 * len(odd) and 0 not in even:
        return "utf-16-le"
    if even.count(0) > 0.9 * len(even) and 0 not in odd:
        return "utf-16-be"
    return "utf-8"

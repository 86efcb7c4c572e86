"""A kernel log that somebody saved or pasted."""

import json
import re
from collections.abc import Iterator

from wavewatch.formats.kernel_log.scanner import Scanner
from wavewatch.model.events import Event

_LINE = re.compile(r"[^\n]+")
_SIGNS = (
    r"\[ {0,5}\+?\d{1,9}\.\d{6}\]",  # dmesg
    r":\d\d \d{4}\] ",  # dmesg -T
    r":\d\d,\d{6}[+-]\d\d:?\d\d ",  # dmesg --time-format iso
    r":\d\d\S{0,16} (?:\S{1,64} ){0,2}kernel: ",  # the journal and syslog
    r'"_TRANSPORT" ?: ?"kernel"',
    r"\d,\d{1,20},\d{1,18},[-+c][;,]",  # /dev/kmsg
    r"NVRM: |Xid \(PCI:|(?:amdgpu|\bxe|i915) [0-9a-f]{4,8}:|amdgpu: |\[amdgpu\]\] ",  # no prefix
    r"Linux version \d\S{0,80} \(",
)
_LOG = re.compile("|".join(_SIGNS))
# Xid 48 has a known end. Other messages show a cut only by a bracket or a value that is left open.
_UNFINISHED = re.compile(
    r"\): 48, .* at physAddr(?!.*subpartition \d)|Xid \([^)]*(?:\):? ?\d*)?$|(?:pid|name)=$"
)
_PROMPT = re.compile(r"[$#%>]$|^```$")
_LONGEST_ENTRY = 65536


def is_kernel_log(text: str) -> bool:
    return _LOG.search(text) is not None


def read_log(text: str) -> tuple[list[Event], list[str]]:
    """The events, and notes on the file."""
    scanner = Scanner()
    for line in _lines(text):
        scanner.feed(line)
    events = scanner.take()
    last = text[-1000:].rstrip().rpartition("\n")[2]
    if _UNFINISHED.search(last) or any(_UNFINISHED.search(line) for event in events for line in event.lines):
        return events, ["The file is cut: a line ends in the middle of the driver's message."]
    is_prompt = _PROMPT.search(last) and not is_kernel_log(last)
    if text.rstrip(" \t").endswith(last) and not is_prompt:
        return events, ["The last line has no end, so the file may be cut."]
    return events, []


def _lines(text: str) -> Iterator[str]:
    for match in _LINE.finditer(text):
        line = match[0]
        yield _from_journal_json(line) if line.startswith("{") else line


def _from_journal_json(line: str) -> str:
    """An entry of `journalctl -o json`, in the form of `-o short-unix`."""
    try:
        entry = json.loads(line[:_LONGEST_ENTRY])
        if entry["_TRANSPORT"] != "kernel":
            return ""
        message = entry["MESSAGE"]
        message = message if isinstance(message, str) else bytes(list(message)).decode(errors="replace")
        seconds = int(entry["__REALTIME_TIMESTAMP"]) / 1e6
        return f"{seconds:.6f} kernel: {message}".encode(errors="replace").decode()
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return line

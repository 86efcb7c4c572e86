"""The output records of GDB's machine interface."""

import re
from typing import Any, NamedTuple

from wavewatch.formats.errors import FormatError

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_HEAD = re.compile(r"([0-9]{0,18})([\^*+=])([\w-]+)(?:,|$)")
_STREAM = re.compile(rf"([~@&])({_STRING})")
_TOKEN = re.compile(rf"(?:([\w-]+)=)?({_STRING}|[{{\[])|([}}\]])|,")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_LETTERS = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"e": b"\x1b", b"a": b"\a", b"b": b"\b", b"f": b"\f"}
_DEEPEST = 64


class Record(NamedTuple):
    kind: str  # ^ result, * + = notices, ~ console, @ target, & log
    name: str  # done, error, stopped and so on; for a stream, its text
    values: dict[str, Any]
    token: int | None = None


def parse_line(line: str) -> Record:
    """What is no record at all, as a library's warning on standard error, counts as the log."""
    if stream := _STREAM.fullmatch(line):
        return Record(stream[1], _text(stream[2]), {})
    head = _HEAD.match(line)
    if head is None:
        return Record("&", "" if line.strip() == "(gdb)" else line + "\n", {})
    return Record(head[2], head[3], _values(line, head.end()), int(head[1]) if head[1] else None)


def _values(line: str, position: int) -> dict[str, Any]:
    """The names inside a list, as in `stack=[frame={},frame={}]`, say nothing and are dropped."""
    top: dict[str, Any] = {}
    stack: list[Any] = [top]
    while position < len(line):
        token = _TOKEN.match(line, position)
        if token is None or (token[3] and len(stack) == 1) or len(stack) > _DEEPEST:
            raise FormatError(f"the debugger's answer is malformed at column {position}")
        position, (name, opening, closing) = token.end(), token.groups()
        if closing:
            stack.pop()
        elif opening:
            value: Any = {} if opening == "{" else [] if opening == "[" else _text(opening)
            if isinstance(stack[-1], list):
                stack[-1].append(value)
            else:
                stack[-1][name or ""] = value
            if not isinstance(value, str):
                stack.append(value)
    if len(stack) > 1:
        raise FormatError("the debugger's answer is cut")
    return top


def _text(quoted: str) -> str:
    if "\\" not in quoted:
        return quoted[1:-1]
    return _ESCAPE.sub(_unescape, quoted[1:-1].encode(errors="replace")).decode(errors="replace")


def _unescape(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 8)]) if len(match[1]) == 3 else _LETTERS.get(match[1], match[1])

"""Stack frames as GDB prints them. Arguments are the job's data, and are dropped."""

import re

from wavewatch.model.places import Frame

_PC = re.compile(r"0x([0-9a-f]{1,16}|\S*) in ")
_ORIGIN = re.compile(r"\) (?:at (\S+):([0-9]{1,9})|(?:at|from) \S*\.\.\.\S*|from \S+)$")
_TOOLKIT_FILES = ("/include/hip/", "/amd_detail/", "/lib/clang/", "/device-libs/")
_TOOLKIT_FUNCTIONS = ("__hip_", "__ockl_", "__ocml_", "__syncthreads", "__barrier", "__work_group_barrier")
_MARKS = re.compile(r" \((?!anonymous namespace)|operator ?[<>]+|->|[<>()]")


def frame(function: str | None, file: str | None, line: int | None, pc: int | None) -> Frame:
    in_headers = any(part in (file or "") for part in _TOOLKIT_FILES)
    return Frame(
        function=None if function == "??" else function or None,
        file=file,
        line=line,
        pc=None if pc is None else hex(pc),
        toolkit=in_headers or (function or "").startswith(_TOOLKIT_FUNCTIONS),
    )


def parse_frame(text: str) -> Frame | None:
    """`0x7f10 in f (a=1) at x.hip:3`, with single spaces. GDB omits the PC at the start of a line."""
    address = _PC.match(text)
    rest = text[address.end() :] if address else text
    pc = int(address[1], 16) if address and re.fullmatch(r"[0-9a-f]{1,16}", address[1]) else None
    function, origin = _function(rest), _ORIGIN.search(rest[-4096:])
    if function is None and pc is None:
        return None
    file, line = (origin[1], int(origin[2])) if origin and origin[1] else (None, None)
    return frame(function, file, line, pc)


def is_whole(text: str) -> bool:
    ends_well = text.endswith(")") and text.count("(") == text.count(")")
    return ends_well or bool(_ORIGIN.search(text[-4096:]))


def _function(text: str) -> str | None:
    """The arguments begin at the first ` (` outside the name's own brackets."""
    depth = 0
    for mark in _MARKS.finditer(text):
        if mark[0] == " (" and depth <= 0:
            return text[: mark.start()]
        depth += (mark[0] in (" (", "(", "<")) - (mark[0] in (")", ">"))
    return None

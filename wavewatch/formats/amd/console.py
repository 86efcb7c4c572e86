"""The lines of a GDB console, as they were before the terminal wrapped them."""

import re
from collections.abc import Iterator

from wavewatch.formats.amd.frames import is_whole

PROMPT = re.compile(r"\((?:roc)?gdb\) ?")
FRAME = re.compile(r"#([0-9]{1,4}) (.*)")
_PAGER = re.compile(r"--?-?Type <(?:RET|return)>[^\n]{0,100}?(?:paging|quit)-+[cq]?")
_OWN_LINE = re.compile(r"AMDGPU |\(LWP |^\((?:roc)?gdb\)|^#[0-9]|^\[|^\.\.\.$|^(?:=> )?0x\w+(?: <|:)|^info ")
_HAS_FRAME = re.compile(r"[0-9AIU] AMDGPU (?:Wave|Lane) |^#[0-9]+ |^0x\w+ in ")
_MOST_WRAPS = 200
_LONGEST_LINE = 100_000


def logical_lines(text: str) -> Iterator[str]:
    """With single spaces, and without blank lines, the pager's questions and the marks of a quotation."""
    held: list[str] = []
    open_brackets = 0
    for raw in text.split("\n"):
        line = " ".join(_PAGER.sub("", raw[:_LONGEST_LINE]).lstrip("> \t").split())
        if not line or line.startswith("```"):
            continue
        if held and len(held) < _MOST_WRAPS and _continues(held[-1], open_brackets, line):
            held.append(line)
            open_brackets += line.count("(") - line.count(")")
            continue
        if held:
            yield " ".join(held)
        held, open_brackets = [], line.count("(") - line.count(")")
        if _HAS_FRAME.search(line):
            held.append(line)
        else:
            yield line
    if held:
        yield " ".join(held)


def _continues(last: str, open_brackets: int, line: str) -> bool:
    if _OWN_LINE.search(line):
        return False
    if line.startswith(("at ", "from ")):
        return last.endswith(")")
    return open_brackets > 0 or (line.startswith("(") and not is_whole(last))

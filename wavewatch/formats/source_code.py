"""Takes from a source file only the lines around those at which waves are."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from wavewatch.formats.errors import FormatError
from wavewatch.formats.text import escaped, printable
from wavewatch.model.findings import Series
from wavewatch.model.sources import LARGEST_SOURCE, SourceFile

AROUND = 8
MOST_FILES = 8
_MOST_PLACES = 100  # in one file
_LONGEST_LINE = 200
_FUNCTION = re.compile(r"(\w+)\s*(?:<|\(|$)")
_LINE_END = re.compile(r"\r\n?|\n")  # a compiler's; str.splitlines also takes a form feed and others
_RENUMBERING = re.compile(r"\s*#line\s")
Wanted = Mapping[int, str | None]  # a file's lines, each with its function


def wanted_lines(series: Iterable[Series]) -> dict[str, dict[int, str | None]]:
    """By file. The rarest places come first, since a suspect is apart from the other waves."""
    waves: Counter[tuple[str, int, str | None]] = Counter()
    for look in (look for each in series for look in each.looks):
        residents = (each for dispatch in look.dispatches for each in dispatch.residents())
        for place, number in Counter(lanes.place for each in residents for lanes in each.wave.lanes).items():
            frame = look.places[place].source
            if frame.file and frame.line:
                waves[frame.file, frame.line, frame.function] += number
    wanted: dict[str, dict[int, str | None]] = {}
    for file, line, function in sorted(waves, key=waves.__getitem__):
        if len(wanted.setdefault(file, {})) < _MOST_PLACES:
            wanted[file].setdefault(line, function)
    return wanted


def excerpt(file: str, content: bytes, wanted: Wanted, supplied: bool) -> SourceFile:
    if len(content) > LARGEST_SOURCE:
        raise FormatError(f"it is larger than {LARGEST_SOURCE >> 20} MiB")
    text = content.decode("utf-8-sig", errors="replace")
    if not text.strip():
        raise FormatError("it is empty")
    if "\0" in text:
        raise FormatError("it is binary or UTF-16; save it as UTF-8 text")
    rows = _LINE_END.split(text)
    if not rows[-1]:
        rows.pop()
    numbers = {n for line in wanted for n in range(max(line - AROUND, 1), min(line + AROUND, len(rows)) + 1)}
    lines = {
        n: printable(escaped(rows[n - 1][: _LONGEST_LINE * 2].expandtabs(4)), _LONGEST_LINE)
        for n in sorted(numbers)
    }
    return SourceFile(file=file, lines=lines, supplied=supplied, mismatch=_mismatch(rows, wanted))


def best_match(file: str, names: Iterable[str]) -> str | None:
    """The name that shares the longest end of its path with `file`, unless two do so equally."""

    def shared(name: str) -> int:
        pairs = list(zip(file.split("/")[::-1], name.split("/")[::-1], strict=False))
        return next((n for n, (one, other) in enumerate(pairs) if one != other), len(pairs))

    best, *rest = [*sorted(((shared(name), name) for name in names), reverse=True), (0, "")]
    return best[1] if best[0] and best[0] > rest[0][0] else None


def _mismatch(rows: list[str], wanted: Wanted) -> str | None:
    if directive := next((n for n, row in enumerate(rows, 1) if _RENUMBERING.match(row)), None):
        return f"the #line at line {directive:,} gives the lines after it other numbers in the binary"
    if (last := max(wanted, default=0)) > len(rows):
        return f"the binary names line {last:,}, and the file ends at line {len(rows):,}"
    text = "\n".join(rows)
    names = [found[1] for each in wanted.values() if each and (found := _FUNCTION.search(each[:1000]))]
    # A mangled name is not in the text, and an inlined line can carry its caller's name.
    names = [name for name in names if not name.startswith("_Z")]
    if names and not any(name in text for name in names):
        return f"it does not mention {printable(names[0], 80)}"
    return None

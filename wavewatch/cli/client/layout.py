"""Lines, lists of facts and tables, which fit the terminal. In a pipe, no line is wrapped or left out."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from wavewatch.cli.output import render
from wavewatch.diagnosis.labels import state_label
from wavewatch.formats.text import escaped

Part = str | tuple[str, str] | Text | None
Blocks = list[RenderableType]
_GAP = 2
_STYLES = {
    **dict.fromkeys(("critical", "lost", "stalled", "unresponsive", "stuck", "faulted", "hung"), "bold red"),
    **dict.fromkeys(("warning", "silent", "exited", "waiting", "polling"), "yellow"),
    **dict.fromkeys(("ok", "working", "resolved"), "green"),
}


def text(*parts: Part, gap: str = " ") -> Text:
    """Pieces, each plain or with a style. None of them is read as markup."""
    pieces = [(part, "") if isinstance(part, str) else part for part in parts if part]
    made = [each if isinstance(each, Text) else Text(escaped(each[0]), each[1]) for each in pieces]
    return Text(gap).join(each for each in made if each)


def coloured(word: str, shown: str | None = None) -> tuple[str, str]:
    return shown or state_label(word), _STYLES.get(word, "")


def origin_mark(*origins: str | None) -> Part:
    marked = [each for each in origins if each not in (None, "native")]
    return (f"({' and '.join(map(str, marked))} data)", "magenta") if marked else None


def heading(title: str) -> Blocks:
    return [Text(), text((title, "bold"))]


def facts(rows: Iterable[tuple[str, Part]]) -> Table:
    """A long value wraps beside its label. A row with no value is left out."""
    grid = Table.grid(padding=(0, _GAP))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        if value:
            grid.add_row(text(label), text(value))
    return grid


@dataclass
class Columns:
    """One line for each row. Where they do not fit, whole columns go, so that no name is cut."""

    titles: Sequence[str]
    rows: Sequence[Sequence[Part]]
    optional: Sequence[str] = ()  # in the order in which they go
    worded: str | None = None  # a column of our own words, which are long, and hold no name

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        cells = [[text((title, "bold")) for title in self.titles]]
        cells += [[text(cell or "-") for cell in row] for row in self.rows]
        # One very long name pushes its own row out of line, and costs the others no column.
        most = max(options.max_width // 3, 20)
        widths = {
            n: max(row[n].cell_len for row in cells if row[n].cell_len <= most or title == self.worded)
            for n, title in enumerate(self.titles)
        }
        for title in self.optional:
            if sum(widths.values()) + _GAP * (len(widths) - 1) > options.max_width:
                del widths[self.titles.index(title)]
        for row in cells:
            line = Text()
            for n, width in widths.items():
                line.append_text(row[n]).append(" " * (max(width - row[n].cell_len, 0) + _GAP))
            line.rstrip()
            yield line


def on_terminal() -> bool:
    return sys.stdout.isatty()


def rendered(blocks: Blocks) -> list[str]:
    return [line.rstrip(" ") for line in render(blocks, width_in_pipe=100_000).splitlines()]

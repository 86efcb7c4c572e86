"""Source files that are named beside a dump give the lines at which its waves are."""

from collections.abc import Mapping, Sequence

from wavewatch.formats.errors import FormatError
from wavewatch.formats.source_code import MOST_FILES, best_match, excerpt, wanted_lines
from wavewatch.model.findings import Series
from wavewatch.model.sources import SourceFile


def supplied_sources(series: Sequence[Series], contents: Mapping[str, bytes]) -> dict[str, SourceFile]:
    """By the names in `contents`, of which those that no wave is in are left out."""
    found: dict[str, SourceFile] = {}
    for file, wanted in wanted_lines(series).items() if contents else ():
        if (name := best_match(file, contents)) and name not in found and len(found) < MOST_FILES:
            try:
                found[name] = excerpt(file, contents[name], wanted, supplied=True)
            except FormatError as error:
                found[name] = SourceFile(file=file, supplied=True, problem=str(error))
    return found

"""The source code around the lines at which waves are."""

from dataclasses import field

from wavewatch.model.common import record

LARGEST_SOURCE = 2**20
SOURCE_SUFFIXES = (
    ".cu",
    ".cuh",
    ".hip",
    ".cl",
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".h",
    ".hh",
    ".hpp",
    ".inl",
    ".py",
)


@record
class SourceFile:
    file: str  # as the binary names it
    lines: dict[int, str] = field(default_factory=dict)  # by number, from 1; never the whole of a long file
    supplied: bool = False  # by a person. Otherwise the node has read it
    mismatch: str | None = None  # why the binary may be built from another text
    problem: str | None = None  # why there are no lines

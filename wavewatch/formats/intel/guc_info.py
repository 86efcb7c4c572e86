"""Xe's debugfs file guc_info: a preamble, then a block for each queue of one GT."""

import re
from dataclasses import dataclass, field

from wavewatch.formats.intel.names import WAVES_UNSEEN
from wavewatch.formats.intel.queue_blocks import (
    ID,
    KEYS,
    POSITION,
    PRIMARY,
    Block,
    assemble,
    fields,
    is_whole,
    number,
)
from wavewatch.model.waves import Look

_MARK = re.compile(
    r"^[> \t]{0,40}(?:GuC ID:[ \t]{1,9}\d+[>\s]{1,200}Name:|H2G CTB \(all sizes in DW\)|GuC status 0x)",
    re.MULTILINE,
)
_OF_I915 = re.compile(r"^(?:CT (?:en|dis)abled|H2G Space:|GuC logging stats:)", re.MULTILINE)
_PREAMBLE = ("GuC firmware", "GuC status", "H2G CTB")
_PREAMBLE_END = "g2h outstanding"
_LAST_KEYS = ("Flags", POSITION)


@dataclass
class Listing:
    """One read of the file."""

    blocks: list[Block] = field(default_factory=list)
    preamble_ends: bool = False
    ends_in_a_line: bool = False

    @property
    def cut(self) -> bool:
        return self.ends_in_a_line or not (is_whole(self.blocks[-1]) if self.blocks else self.preamble_ends)


def is_guc_info(text: str) -> bool:
    return bool(_MARK.search(text)) and not _OF_I915.search(text)


def parse(text: str, device: str | None = None) -> list[Look]:
    """A listing that repeats a queue is the next look. One that shares none is of another GT."""
    rounds: list[list[Listing]] = []
    seen: set[tuple[str | None, ...]] = set()
    for listing in listings(text):
        names = {(each[ID], each.get("Name"), each.get("HW Context Desc")) for each in listing.blocks}
        if not rounds or names & seen:
            rounds.append([])
            seen = set()
        rounds[-1].append(listing)
        seen |= names
    return [_look(each, device) for each in rounds]


def _look(parts: list[Listing], device: str | None) -> Look:
    assembled = [
        assemble(part.blocks, f"listing {index + 1}" if index else device) for index, part in enumerate(parts)
    ]
    return Look(
        vendor="intel",
        queues=tuple(queue for queues, _ in assembled for queue in queues),
        queue_groups=tuple(group for _, groups in assembled for group in groups),
        waves_unseen=WAVES_UNSEEN,
        cut=any(part.cut for part in parts),
    )


def listings(text: str) -> list[Listing]:
    *lines, (last_key, last_value) = fields(text)
    # A paste can lack its last line feed. Any other line that lacks one may have lost digits.
    if last_key in (*_LAST_KEYS, _PREAMBLE_END) and number(last_value) is not None:
        lines.append((last_key, last_value))
        found = _collect(lines)
        if last_key == POSITION and _clashes(found[-1].blocks):
            del found[-1].blocks[-1][POSITION]
        return found
    found = _collect(lines)
    found[-1].ends_in_a_line = bool(last_key) and any(key.startswith(last_key) for key in KEYS)
    return found


def _collect(lines: list[tuple[str, str]]) -> list[Listing]:
    found = [Listing()]
    block: Block | None = None
    copies_left: dict[str, int] = {}
    for key, value in lines:
        if key == ID and number(value) is not None:
            if block is not None and block[ID] not in copies_left:
                copies_left[block[ID]] = (number(block.get("Width")) or 1) - 1
            block = {ID: value}
            if copies_left.get(value, 0) > 0:  # a parallel queue is printed once for each of its engines
                copies_left[value] -= 1
                continue
            if value in copies_left:
                found.append(Listing())
                copies_left = {}
            found[-1].blocks.append(block)
        elif key.startswith(_PREAMBLE):
            if found[-1].blocks or found[-1].preamble_ends:
                found.append(Listing())
            block, copies_left = None, {}
        elif key == _PREAMBLE_END:
            found[-1].preamble_ends = True
        elif block is not None and key in KEYS:
            block.setdefault(key, value)
    return found


def _clashes(blocks: list[Block]) -> bool:
    places = [(block.get(PRIMARY), block.get(POSITION)) for block in blocks]
    return bool(blocks) and POSITION in blocks[-1] and places[-1] in places[:-1]

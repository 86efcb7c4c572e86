"""The warps and lanes of one block of a CUDA core dump."""

from typing import NamedTuple

from wavewatch.formats.cuda import layout
from wavewatch.formats.cuda.places import PlaceReader
from wavewatch.formats.cuda.tables import Row, RowId, Tables
from wavewatch.formats.errors import FormatError
from wavewatch.model.places import Place, Wait
from wavewatch.model.waves import LaneGroup, Wave

_LANES = 32
_DEEPEST_STACK = 64
_LARGEST_REGISTER_FILE = 4096
BARRIER_SCOPES: dict[int, Wait] = {2: "barrier", 3: "barrier", 4: "cluster-barrier", 5: "barrier"}


class WarpSource(NamedTuple):
    """Where a warp's registers are. They are read only if there is a second look to compare."""

    warp: RowId
    lane_table: int
    lane_count: int

    def registers(self, tables: Tables) -> tuple[tuple[bytes, ...], ...] | None:
        """None unless every lane has its own: what is missing must not count as unchanged."""

        def content(index: int | None) -> bytes:
            section = None if index is None else tables.elf.section(index)
            if section is None or section.size > _LARGEST_REGISTER_FILE:
                return b""
            return bytes(tables.elf.content(section))

        found = (tables.child(layout.LANE_REGISTERS, self.lane_table, row) for row in range(self.lane_count))
        try:
            lanes, uniform = (
                tuple(map(content, found)),
                content(tables.child(layout.UNIFORM_REGISTERS, *self.warp)),
            )
        except FormatError:
            return None
        return (lanes, (uniform,)) if all(lanes) else None


class PlaceIndex:
    def __init__(self) -> None:
        self.places: list[Place] = []
        self._known: dict[tuple[PlaceReader, int, tuple[int, ...]], int] = {}

    def number(self, reader: PlaceReader, pc: int, returns: tuple[int, ...]) -> int:
        if (reader, pc, returns) not in self._known:
            self._known[reader, pc, returns] = len(self.places)
            self.places.append(reader.read(pc, returns))
        return self._known[reader, pc, returns]


class WarpReader:
    def __init__(self, tables: Tables, index: PlaceIndex, places: PlaceReader, grid: Row) -> None:
        self._tables, self._index, self._places = tables, index, places
        self._width, self._height, self._depth = grid[6:9]

    def read(self, block: RowId, sm: int, sm_exception: str | None) -> list[tuple[Wave, WarpSource]]:
        warps = []
        for warp_id, warp in self._tables.below(block, layout.WARPS, layout.WARP):
            table = self._tables.child(layout.LANES, *warp_id)
            lanes = [] if table is None else self._tables.rows(self._tables.elf.section(table), layout.LANE)
            if table is not None and lanes:
                wave = self._wave(warp, table, lanes, sm, sm_exception)
                warps.append((wave, WarpSource(warp_id, table, len(lanes))))
        return sorted(warps, key=lambda pair: pair[0].number or 0)

    def _wave(self, warp: Row, table: int, lanes: list[Row], sm: int, sm_exception: str | None) -> Wave:
        error_pc, slot, active, has_error_pc, barrier_scope = warp
        if len(lanes) > _LANES:
            raise FormatError(f"the file is damaged: a warp has {len(lanes):,} lanes")
        masks: dict[int | tuple[int, ...], int] = {}
        exception, faulted = None, 0
        for row, (pc, lane, _, _, _, code, depth) in enumerate(lanes):
            if lane >= _LANES:
                raise FormatError(f"the file is damaged: a warp has lane {lane}")
            key = (pc, *self._returns(table, row)) if depth else pc
            masks[key] = masks.get(key, 0) | 1 << lane
            if code and (name := layout.exception_name(code)):
                exception, faulted = name, faulted | 1 << lane
        if has_error_pc and exception is None:
            exception, faulted = sm_exception or "an unnamed exception", active
        # Lanes run on for a while after a memory fault, so their PC is not the one to look at.
        if has_error_pc and (origin := self._places.label(error_pc)) not in {
            self._places.label(pc) for pc in {lane[0] for lane in lanes}
        }:
            exception = f"{exception}, raised at {origin}"
        groups = []
        for key, mask in masks.items():
            pc, *returns = key if isinstance(key, tuple) else (key,)
            groups.append(LaneGroup(mask, self._index.number(self._places, pc, tuple(returns))))
        _, _, x, y, z, _, _ = lanes[0]
        if x >= self._width or y >= self._height or z >= self._depth:
            raise FormatError(f"the file is damaged: thread ({x},{y},{z}) lies outside its block")
        return Wave(
            number=(x + self._width * (y + self._height * z)) // _LANES,
            lanes=tuple(sorted(groups, key=lambda group: not group.mask & active)),
            active_mask=active,
            compute_unit=sm,
            slot=slot,
            held_by=BARRIER_SCOPES.get(barrier_scope),
            exception=exception,
            faulted_mask=faulted,
        )

    def _returns(self, table: int, row: int) -> list[int]:
        calls = (call for _, call in self._tables.below(RowId(table, row), layout.CALL_STACK, layout.CALL))
        return [address for address, _ in sorted(calls, key=lambda call: call[1]) if address][:_DEEPEST_STACK]

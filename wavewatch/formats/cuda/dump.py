"""A CUDA core dump to one look."""

import struct
from collections import defaultdict
from dataclasses import replace

from wavewatch.formats.cuda import layout
from wavewatch.formats.cuda.images import AddressSpace
from wavewatch.formats.cuda.places import PlaceReader
from wavewatch.formats.cuda.tables import Row, RowId, Tables
from wavewatch.formats.cuda.warps import PlaceIndex, WarpReader, WarpSource
from wavewatch.formats.elf import MAGIC, Elf, string_at
from wavewatch.formats.errors import FormatError
from wavewatch.model.common import InvalidRecord, Triple, volume
from wavewatch.model.waves import Cluster, Device, Dispatch, Look, WaveKey, Workgroup

_STRINGS = 3
_LARGEST_BLOCK = 2**16
_TREE = (
    (layout.SMS, layout.SM),
    (layout.BLOCKS, layout.BLOCK),
    (layout.WARPS, layout.WARP),
    (layout.LANES, layout.LANE),
)
_Block = tuple[Row, Workgroup]


def is_dump(head: bytes) -> bool:
    return head[:4] == MAGIC and head[16:20] == struct.pack("<HH", layout.CORE_FILE, layout.MACHINE)


class Dump:
    def __init__(self, data: memoryview) -> None:
        self._elf = Elf(data)
        self._tables = Tables(self._elf)
        self._contexts = dict(self._tables.everywhere(layout.CONTEXTS, layout.CONTEXT))
        self._images: dict[int, list[memoryview]] = defaultdict(list)  # by table of modules
        for _, section in self._elf.of_type(layout.RELOCATED_IMAGE):
            self._images[section.link].append(self._tables.content(section))
        self._spaces: dict[tuple[int, int], AddressSpace] = {}
        self._readers: dict[tuple[int, int], PlaceReader] = {}
        self._places = PlaceIndex()
        self._sources: dict[WaveKey, WarpSource] = {}
        try:
            self.look = self._read()
        except InvalidRecord as error:
            raise FormatError(f"the file is damaged: {error}") from error
        self.damaged_images = sum(space.damaged_images for space in self._spaces.values())

    def registers(self, wave: WaveKey) -> tuple[tuple[bytes, ...], ...] | None:
        source = self._sources.get(wave)
        return source.registers(self._tables) if source else None

    def _read(self) -> Look:
        devices, dispatches = [], []
        for index, (row_id, row) in enumerate(self._tables.everywhere(layout.DEVICES, layout.DEVICE)):
            device, found = self._read_device(index, row_id, row)
            devices.append(device)
            dispatches += found
        if not devices:
            raise FormatError("the file is damaged: it has no device table")
        for kind, table in _TREE:
            self._tables.require_all_read(kind, table)
        times = [row[0] for _, row in self._tables.everywhere(layout.METADATA, layout.META)]
        # The first context: later ones come and go.
        process = next((f"{row[0]:x}/{row[2]}" for row in self._contexts.values()), None)
        return Look(
            vendor="nvidia",
            process=process,
            taken_at=times[0] if times and times[0] else None,
            devices=tuple(devices),
            dispatches=tuple(dispatches),
            places=tuple(self._places.places),
        )

    def _read_device(self, index: int, row_id: RowId, row: Row) -> tuple[Device, list[Dispatch]]:
        name, sm_type, bus, slot, lanes, major, minor = row
        grids = {grid[0]: grid for _, grid in self._tables.below(row_id, layout.GRIDS, layout.GRID)}
        readers = {
            grid_id: WarpReader(
                self._tables, self._places, self._code(index, grid[1], major * 10 + minor), grid
            )
            for grid_id, grid in grids.items()
        }
        blocks: dict[int, list[_Block]] = defaultdict(list)
        orphaned: dict[str, list[int]] = defaultdict(
            list
        )  # exceptions whose warps have exited, and their SMs
        for sm_id, (sm, code, has_error_pc, error_pc) in self._tables.below(row_id, layout.SMS, layout.SM):
            exception = layout.exception_name(code)
            carried = False
            for block_id, block in self._tables.below(sm_id, layout.BLOCKS, layout.BLOCK):
                if block[0] not in readers:
                    raise FormatError(f"the file is damaged: a block belongs to unlisted grid {block[0]}")
                warps = readers[block[0]].read(block_id, sm, exception)
                at = (block[1], block[2], block[3])
                for wave, source in warps:
                    self._sources[WaveKey(_dispatch_id(index, block[0]), at, wave.number, None)] = source
                    carried = carried or wave.exception is not None
                if warps:
                    waves = tuple(wave for wave, _ in warps)
                    blocks[block[0]].append((block, Workgroup(coordinate=at, waves=waves)))
            if exception and not carried:
                origin = f" at {self._label(index, error_pc, major * 10 + minor)}" if has_error_pc else ""
                orphaned[exception + origin].append(sm)
        exceptions = [
            f"{name} on SM {sms[0]}" + (f" and {len(sms) - 1} more" if sms[1:] else "")
            for name, sms in orphaned.items()
        ]
        device = Device(
            name=self._string(name),
            architecture=self._string(sm_type) or f"sm_{major}{minor}",
            pci_address=f"{bus:02x}:{slot:02x}.0",  # a dump has no PCI domain
            lanes_per_wave=lanes,
            exceptions=tuple(exceptions),
        )
        listed = sorted(grids if exceptions else blocks)  # a fault's grid may have no waves left
        return device, [self._dispatch(index, grids[grid_id], blocks[grid_id]) for grid_id in listed]

    def _dispatch(self, device: int, grid: Row, blocks: list[_Block]) -> Dispatch:
        workgroup, shape = (grid[6], grid[7], grid[8]), (grid[9], grid[10], grid[11])
        if volume(workgroup) > _LARGEST_BLOCK:
            raise FormatError(
                f"the file is damaged: grid {grid[0]} has blocks of {volume(workgroup):,} threads"
            )
        # A launch may prefer clusters larger than the grid's own, down to a grid with none.
        clustered = volume(shape) > 1 or any(row[7] * row[8] * row[9] > 1 for row, _ in blocks)
        shape = shape if all(shape) else (1, 1, 1)
        return Dispatch(
            id=_dispatch_id(device, grid[0]),
            kernel=self._space(device, grid[1]).function_at(grid[2]),
            device=device,
            grid_size=_times(grid[3:6], workgroup),
            cluster_size=_times(shape, workgroup) if clustered else None,
            workgroup_size=workgroup,
            clusters=_clusters(
                sorted(blocks, key=lambda block: block[0][3:0:-1]), shape if clustered else None
            ),
        )

    def _code(self, device: int, context: int, architecture: int) -> PlaceReader:
        if (device, context) not in self._readers:
            self._readers[device, context] = PlaceReader(self._space(device, context), architecture)
        return self._readers[device, context]

    def _label(self, device: int, pc: int, architecture: int) -> str:
        """An SM does not say whose context it ran."""
        contexts = (row[0] for row in self._contexts.values() if row[1] == device)
        owner = next((each for each in contexts if self._space(device, each).range_at(pc)), None)
        return hex(pc) if owner is None else self._code(device, owner, architecture).label(pc)

    def _space(self, device: int, context: int) -> AddressSpace:
        if (device, context) not in self._spaces:
            owners = [at for at, row in self._contexts.items() if row[:2] == (context, device)]
            owners = owners or [at for at, row in self._contexts.items() if row[0] == context]
            modules = {self._tables.child(layout.MODULES, *owner) for owner in owners}
            # Only one context can own a table of modules, so no image is opened twice.
            images = [
                image for table in modules if table is not None for image in self._images.pop(table, ())
            ]
            self._spaces[device, context] = AddressSpace(images)
        return self._spaces[device, context]

    def _string(self, offset: int) -> str | None:
        tables = (s for index, s in self._elf.of_type(_STRINGS) if index != self._elf.names_index)
        table = next(tables, None)
        return (string_at(self._elf.content(table), offset, 200) or None) if table else None


def _dispatch_id(device: int, grid_id: int) -> str:
    return f"{device}.{grid_id}"


def _times(counts: Row, size: Triple) -> Triple:
    return (counts[0] * size[0], counts[1] * size[1], counts[2] * size[2])


def _clusters(blocks: list[_Block], shape: Triple | None) -> tuple[Cluster, ...]:
    if shape is None:
        return tuple(Cluster(coordinate=None, workgroups=(workgroup,)) for _, workgroup in blocks)
    clusters: dict[tuple[Triple, Triple], Cluster] = {}
    for row, workgroup in blocks:
        at, own = (row[4], row[5], row[6]), (row[7], row[8], row[9]) if all(row[7:10]) else shape
        known = clusters.get((at, own))
        clusters[at, own] = (
            replace(known, workgroups=(*known.workgroups, workgroup))
            if known
            else Cluster(coordinate=at, workgroups=(workgroup,), shape=None if own == shape else own)
        )
    return tuple(clusters.values())

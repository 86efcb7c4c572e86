"""Dispatches, clusters, workgroups and waves as the API and the pages show them. Masks are hex text."""

from typing import Literal

from wavewatch.model.common import Triple, Vendor, record
from wavewatch.model.places import Place
from wavewatch.model.verdicts import DispatchDiagnosis
from wavewatch.model.waves import Device

Standing = Literal["faulted", "suspect", "running", "resident", "parked"]
BY_PRIORITY: tuple[Standing, ...] = ("faulted", "suspect", "running", "resident", "parked")


@record
class WaveSummary:
    id: str  # within its workgroup: its number, or "unnumbered-N"
    workgroup_id: str  # "X,Y,Z", or "unplaced-N"
    name: str
    number: int | None
    standing: Standing  # "resident": the code could not be read
    state: str
    place: str
    function: str | None  # shortened
    pc: str | None
    compute_unit: int | None
    slot: int | None
    moved: bool | None  # None: there is no earlier look at it
    changed_registers: int | None


@record
class PlaceGroup:
    """Waves that are at one source line, in one state."""

    id: int
    standing: Standing
    state: str
    wave_count: int
    moved_count: int | None
    example: WaveSummary


@record
class Part:
    """A cluster or a workgroup. Its `standing` is that of its most important wave."""

    id: str
    coordinate: Triple | None
    standing: Standing
    wave_count: int
    place: str


@record
class Cell:
    at: Triple  # in cells
    part: Part  # the most important one in the cell
    part_count: int


@record
class GridMap:
    """A box of the grid that holds all resident parts. Cells with none are left out."""

    start: Triple
    step: Triple  # parts to a cell
    size: Triple  # in cells
    cells: tuple[Cell, ...]


@record
class Change:
    """Counts of waves, between the last two looks."""

    gap_s: float | None
    stayed: int
    arrived: int
    left: int
    moved: int
    compared: int  # their registers were read in both looks
    changed_registers: int


@record
class DispatchDetail:
    diagnosis: DispatchDiagnosis
    vendor: Vendor
    device: Device
    queue: int | None
    look_count: int
    clusters_in_grid: Triple | None
    workgroups_in_grid: Triple | None
    workgroups_in_cluster: Triple | None
    workgroup_count: int  # those that are resident
    suspects: tuple[WaveSummary, ...]  # the likeliest few
    places: tuple[PlaceGroup, ...]  # the first few dozen
    change: Change | None
    cluster_map: GridMap | None
    workgroup_map: GridMap | None


@record
class ClusterDetail:
    id: str
    coordinate: Triple
    standing: Standing
    places: tuple[PlaceGroup, ...]
    workgroups: tuple[Part, ...]
    workgroup_map: GridMap | None


@record
class WorkgroupDetail:
    id: str
    coordinate: Triple | None
    cluster: Triple | None
    coordinate_in_cluster: Triple | None
    standing: Standing
    waves: tuple[WaveSummary, ...]


@record
class Lanes:
    mask: str | None  # None: the source does not say
    numbers: tuple[int, ...]
    place: Place


@record
class WaveInLook:
    look: int  # from 1
    taken_at: float | None
    resident: bool
    active_mask: str | None = None
    changed_registers: int | None = None
    lanes: tuple[Lanes, ...] = ()


@record
class WaveDetail:
    summary: WaveSummary
    workgroup: Triple | None
    cluster: Triple | None
    reason: str | None  # why it is a suspect
    exception: str | None
    faulted_lanes: tuple[int, ...]
    lanes_per_wave: int | None
    lanes: tuple[Lanes, ...]  # in the latest look; those that matter most come first
    looks: tuple[WaveInLook, ...]


@record
class SourceView:
    file: str
    line: int  # the wave's
    lines: dict[int, str]  # by number; empty where the server does not have them
    supplied: bool  # by a person. Otherwise the node has read them
    mismatch: str | None  # why the binary may be built from another text
    problem: str | None  # why there are no lines
    removable: bool  # it was supplied for this capture later

"""One look at a process: dispatch, cluster, workgroup, wave and lanes. Sizes are in work-items."""

from collections.abc import Iterator
from typing import NamedTuple

from wavewatch.model.common import Triple, Vendor, record, require, require_time, triple_text
from wavewatch.model.places import Place, Wait
from wavewatch.model.queues import Queue, QueueGroup


class LaneGroup(NamedTuple):
    """The lanes of a wave that are at one place."""

    mask: int  # the lanes that live, running or not; 0 where the source does not say
    place: int  # an index into Look.places


@record
class Wave:
    number: int | None  # within its workgroup
    lanes: tuple[LaneGroup, ...]  # the running group first
    active_mask: int | None = None
    compute_unit: int | None = None
    slot: int | None = None  # the hardware's slot, or the debugger's id
    held_by: Wait | None = None  # where the driver says so
    exception: str | None = None
    faulted_mask: int = 0
    changed_registers: int | None = None  # since the look before

    def __post_init__(self) -> None:
        require(self.lanes, "a wave has no lanes")
        seen = 0
        for mask, _ in self.lanes:
            require(0 <= mask < 2**64 and not seen & mask, "a lane is at two places, or beyond 64")
            seen |= mask


@record
class Workgroup:
    coordinate: Triple | None  # in the grid; None where the debugger does not know
    waves: tuple[Wave, ...]

    def __post_init__(self) -> None:
        numbers = [wave.number for wave in self.waves if wave.number is not None]
        require(self.waves, "a workgroup has no waves")
        require(self.coordinate is None or len(set(numbers)) == len(numbers), "a wave is listed twice")


@record
class Cluster:
    """Outside cluster mode it holds one workgroup and has no coordinate."""

    coordinate: Triple | None
    workgroups: tuple[Workgroup, ...]
    shape: Triple | None = None  # in workgroups, where it differs from the dispatch's

    def __post_init__(self) -> None:
        require(self.workgroups, "a cluster has no workgroups")
        require(self.shape is None or min(self.shape) > 0, "a cluster has an empty dimension")
        require(self.coordinate or len(self.workgroups) == 1, "only cluster mode groups workgroups")


class WaveKey(NamedTuple):
    """Names the same wave in every look."""

    dispatch: str
    workgroup: Triple | None
    number: int | None
    slot: int | None  # only where the position is unknown


class Resident(NamedTuple):
    key: WaveKey
    cluster: Cluster
    workgroup: Workgroup
    wave: Wave


@record
class Dispatch:
    id: str  # unique in its look, and the same in the next
    kernel: str | None
    clusters: tuple[Cluster, ...]
    device: int = 0  # an index into Look.devices
    queue: int | None = None
    grid_size: Triple | None = None
    cluster_size: Triple | None = None
    workgroup_size: Triple | None = None

    def __post_init__(self) -> None:
        for size in (self.grid_size, self.cluster_size, self.workgroup_size):
            require(size is None or min(size) > 0, f"dispatch {self.id} has an empty dimension")
        if self.cluster_size and self.workgroup_size:
            whole = all(c % w == 0 for c, w in zip(self.cluster_size, self.workgroup_size, strict=True))
            require(whole, f"dispatch {self.id} has clusters that split workgroups")
        self._check_coordinates()

    def _check_coordinates(self) -> None:
        counts, shape, seen = self.workgroups_in_grid, self.workgroups_in_cluster, set()
        for cluster in self.clusters:
            for at in (group.coordinate for group in cluster.workgroups if group.coordinate):
                name = f"workgroup {triple_text(at)}"
                require(at not in seen, f"{name} is listed twice")
                seen.add(at)
                inside = counts is None or all(0 <= a < n for a, n in zip(at, counts, strict=True))
                require(inside, f"{name} lies outside its grid")
                if cluster.coordinate and shape and not cluster.shape:
                    home = tuple(a // n for a, n in zip(at, shape, strict=True))
                    require(home == cluster.coordinate, f"{name} lies outside its cluster")

    @property
    def workgroups_in_grid(self) -> Triple | None:
        return _count(self.grid_size, self.workgroup_size)

    @property
    def workgroups_in_cluster(self) -> Triple | None:
        return _count(self.cluster_size, self.workgroup_size)

    @property
    def clusters_in_grid(self) -> Triple | None:
        return _count(self.grid_size, self.cluster_size)

    def coordinate_in_cluster(self, cluster: Cluster, workgroup: Workgroup) -> Triple | None:
        shape, at = cluster.shape or self.workgroups_in_cluster, workgroup.coordinate
        if cluster.coordinate is None or shape is None or at is None:
            return None
        return (at[0] % shape[0], at[1] % shape[1], at[2] % shape[2])

    def residents(self) -> Iterator[Resident]:
        for cluster in self.clusters:
            for workgroup in cluster.workgroups:
                for wave in workgroup.waves:
                    placed = workgroup.coordinate is not None and wave.number is not None
                    key = WaveKey(self.id, workgroup.coordinate, wave.number, None if placed else wave.slot)
                    yield Resident(key, cluster, workgroup, wave)


def _count(whole: Triple | None, part: Triple | None) -> Triple | None:
    if whole is None or part is None:
        return None
    return (-(-whole[0] // part[0]), -(-whole[1] // part[1]), -(-whole[2] // part[2]))


@record
class Device:
    name: str | None = None
    architecture: str | None = None
    pci_address: str | None = None
    lanes_per_wave: int | None = None
    exceptions: tuple[str, ...] = ()  # of compute units or queues, with no wave left to carry them


@record
class Look:
    vendor: Vendor
    process: str | None = None  # equal in looks at one process; None where the source does not say
    taken_at: float | None = None
    devices: tuple[Device, ...] = ()
    dispatches: tuple[Dispatch, ...] = ()
    places: tuple[Place, ...] = ()
    queues: tuple[Queue, ...] = ()  # those in no group
    queue_groups: tuple[QueueGroup, ...] = ()
    waves_unseen: str | None = None  # why this source shows no waves; unlike "there are none"
    cut: bool = False  # the source ends early, so what is missing may well exist

    def __post_init__(self) -> None:
        require_time(self.taken_at)
        ids = [dispatch.id for dispatch in self.dispatches]
        require(len(set(ids)) == len(ids), "a dispatch is listed twice")
        for dispatch in self.dispatches:
            require(0 <= dispatch.device < max(len(self.devices), 1), f"dispatch {dispatch.id} has no device")
            used = {
                place
                for cluster in dispatch.clusters
                for workgroup in cluster.workgroups
                for wave in workgroup.waves
                for _, place in wave.lanes
            }
            require(all(0 <= place < len(self.places) for place in used), "a wave is at no listed place")

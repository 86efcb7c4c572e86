"""One look at a simulated rank's waves, with registers for the real comparison."""

import struct
from collections import defaultdict
from itertools import product

from wavewatch.agents.backends.simulated.code import Part, place
from wavewatch.agents.backends.simulated.kernels import Kernel, built_for
from wavewatch.agents.backends.simulated.shapes import Shape
from wavewatch.agents.backends.simulated.world import CulpritWave, Tenant
from wavewatch.loading.contract import Registers, Sighting
from wavewatch.model.common import Triple
from wavewatch.model.waves import Cluster, Device, Dispatch, LaneGroup, Look, Wave, WaveKey, Workgroup

_DISPATCH_S = 5  # long enough for two looks to see one dispatch advance
_HUNG_DISPATCH = "48213"
_STEPS_IN_A_LOOP = 4


def sight(shape: Shape, address: str, tenant: Tenant, at: float) -> Sighting:
    running = tenant.doing(at).kernel
    device = Device(
        name=shape.model, architecture=shape.architecture, pci_address=address, lanes_per_wave=shape.lanes
    )
    if running is None:
        return Sighting(Look(vendor=shape.vendor, process=tenant.process.key, taken_at=at, devices=(device,)))
    scene = _Scene(shape, built_for(running, shape), tenant.wave, at)
    dispatch = scene.dispatch()
    look = Look(
        vendor=shape.vendor,
        process=tenant.process.key,
        taken_at=at,
        devices=(device,),
        dispatches=(dispatch,),
        places=tuple(place(shape, scene.kernel, *spot) for spot in scene.spots),
    )
    return Sighting(look, scene.registers)


class _Scene:
    def __init__(self, shape: Shape, kernel: Kernel, culprit: CulpritWave | None, at: float) -> None:
        self._shape, self.kernel, self._culprit, self._at = shape, kernel, culprit, at
        self.spots: dict[tuple[Part, int], int] = {}

    def dispatch(self) -> Dispatch:
        kernel, size = self.kernel, self.kernel.cluster
        homes: dict[Triple, list[Workgroup]] = defaultdict(list)
        for order, at in enumerate(self._resident()):
            homes[self._home(at)].append(self._workgroup(order, at))
        computes = kernel.behaviour == "computes"
        return Dispatch(
            id=str(int(self._at // _DISPATCH_S) % 10**6) if computes else _HUNG_DISPATCH,
            kernel=kernel.name,
            clusters=tuple(
                Cluster(coordinate=home if size else None, workgroups=tuple(members))
                for home, members in homes.items()
            ),
            grid_size=self._in_work_items(kernel.grid),
            cluster_size=self._in_work_items(size) if size else None,
            workgroup_size=(kernel.threads, 1, 1),
        )

    def registers(self, key: WaveKey) -> Registers:
        """An address, and a counter. A collective counts its spins; a plain spin changes nothing."""
        part = self._part(key.workgroup, key.number or 0)
        counts = part == "compute" or (part == "poll" and self.kernel.behaviour == "waits-for-peer")
        return ((struct.pack("<IQ", 0x5C200000, int(self._at * 1000) if counts else 0),),)

    def _resident(self) -> list[Triple]:
        kernel, culprit = self.kernel, self._culprit
        grid = [(x, y, z) for z, y, x in product(*map(range, reversed(kernel.grid)))]
        if kernel.behaviour == "computes":
            fit = kernel.resident_workgroups(self._shape)
            done = int(self._at % _DISPATCH_S / _DISPATCH_S * (len(grid) - fit)) // 2 * 2  # whole clusters
            return grid[done : done + fit]
        if culprit and kernel.behaviour in ("misses-barrier", "misses-cluster-barrier"):
            return [at for at in grid if self._home(at) == self._home(culprit.workgroup)]
        return grid

    def _home(self, at: Triple) -> Triple:
        size = self.kernel.cluster or (1, 1, 1)
        return at[0] // size[0], at[1] // size[1], at[2] // size[2]

    def _in_work_items(self, workgroups: Triple) -> Triple:
        return workgroups[0] * self.kernel.threads, workgroups[1], workgroups[2]

    def _workgroup(self, order: int, at: Triple) -> Workgroup:
        mask, count = 2**self._shape.lanes - 1, self.kernel.waves_per_workgroup(self._shape)
        layer, unit = divmod(order, self._shape.compute_units // self._shape.ranks_per_card)
        waves = []
        for number in range(count):
            part = self._part(at, number)
            step = 0 if part in ("barrier", "cluster-barrier") else (int(self._at) + order) % _STEPS_IN_A_LOOP
            lanes = (LaneGroup(mask, self.spots.setdefault((part, step), len(self.spots))),)
            waves.append(
                Wave(
                    number=number,
                    lanes=lanes,
                    active_mask=mask,
                    compute_unit=unit,
                    slot=layer * count + number,
                )
            )
        return Workgroup(coordinate=at, waves=tuple(waves))

    def _part(self, workgroup: Triple | None, number: int) -> Part:
        behaviour, culprit = self.kernel.behaviour, self._culprit
        if behaviour == "computes":
            return "compute"
        if behaviour == "waits-for-peer":
            return "barrier" if number else "poll"
        at_home = culprit is not None and workgroup == culprit.workgroup
        if at_home and culprit and number == culprit.wave:
            return "poll"
        if behaviour == "misses-cluster-barrier":
            return "cluster-barrier"
        # At a barrier across the grid, one wave of each workgroup that has arrived polls for the others.
        return (
            "grid-barrier" if behaviour == "misses-grid-barrier" and not at_home and not number else "barrier"
        )

"""The backend and the process source of one simulated machine."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from wavewatch.agents.backends.contract import CaptureFailed, CapturePlan
from wavewatch.agents.backends.simulated import shapes
from wavewatch.agents.backends.simulated.faults import with_health
from wavewatch.agents.backends.simulated.gauges import noise
from wavewatch.agents.backends.simulated.hosts import nccl_counts, profile, rank_probe
from wavewatch.agents.backends.simulated.looks import take_look
from wavewatch.agents.backends.simulated.queues import queue_group
from wavewatch.agents.backends.simulated.samplers import JUST_BEFORE_S, SAMPLERS, Sampler
from wavewatch.agents.backends.simulated.sources import sources_of
from wavewatch.agents.backends.simulated.world import JobRank, Machine
from wavewatch.formats.intel.names import WAVES_UNSEEN
from wavewatch.formats.kernel_log.saved import read_log
from wavewatch.formats.packing import pack
from wavewatch.loading.contract import RawLook
from wavewatch.loading.pairing import compared
from wavewatch.model.common import Origin
from wavewatch.model.events import Event
from wavewatch.model.findings import Findings, Series
from wavewatch.model.probes import JobProbe
from wavewatch.model.processes import Process
from wavewatch.model.pulse import GpuReading
from wavewatch.model.topology import Gpu, Inventory
from wavewatch.model.waves import Device, Look

_XID_79 = "NVRM: Xid (PCI:{}): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.\n"


class SimulatedBackend:
    """Its time is that of the latest read."""

    name = "simulated"

    def __init__(self, machine: Machine) -> None:
        self.origin: Origin = "simulated"
        self._machine, self._now = machine, 0.0
        self._samplers = [SAMPLERS[machine.shape.vendor](machine, n) for n in range(machine.shape.cards)]
        self._job_ranks = {
            t.process.pid: (sampler, t) for sampler in self._samplers for t in sampler.job_ranks
        }
        self._lost: set[str] = set()
        self._events: list[Event] = []

    def inventory(self) -> Inventory:
        return shapes.inventory(self._machine.shape, self._machine.name, self._machine.debugger)

    def read(self, gpu: Gpu, now: float) -> Sequence[GpuReading]:
        self._now, readings = now, self._samplers[gpu.index].read(now)
        if readings[0].activity == "lost" and gpu.vendor == "nvidia" and gpu.pci_address not in self._lost:
            self._lost.add(gpu.pci_address)
            events, _ = read_log(_XID_79.format(gpu.pci_address.removesuffix(".0")))
            self._events += [replace(event, gpu_uuid=gpu.uuid) for event in events]
        return with_health(self._machine, gpu.index, readings, now)

    def events(self) -> Sequence[Event]:
        events, self._events = self._events, []
        return events

    def describe(self, pids: Collection[int], now: float) -> dict[int, Process]:
        described = {}
        for pid in pids:
            job_rank = self._job_ranks[pid][1]
            state, factor = job_rank.state_at(now - JUST_BEFORE_S), 1 + 0.02 * noise(pid, now)
            cpu, io = round(state.cpu_percent * factor, 1), round(state.io_bytes_per_s * factor)
            described[pid] = replace(job_rank.process, cpu_percent=cpu, io_bytes_per_s=io)
        return described

    def probe(self, processes: Sequence[Process], with_counts: bool) -> JobProbe:
        job_ranks, at = [self._job_ranks[each.pid][1] for each in processes], self._now - JUST_BEFORE_S
        states = ((each.process, each.state_at(at)) for each in job_ranks)
        ranks = tuple(rank_probe(p, s.on_the_host, s.cpu_percent, s.io_bytes_per_s) for p, s in states)
        peers, script = job_ranks[0].peers if with_counts else (), job_ranks[0].script
        hosts = [script(rank, at).on_the_host for rank in range(len(peers))]
        return JobProbe(ranks=ranks, counts=nccl_counts(peers, hosts) if peers else None)

    def sample(self, processes: Sequence[Process]) -> JobProbe:
        states = ((each, self._job_ranks[each.pid][1].state_at(self._now)) for each in processes)
        return JobProbe(profiles=tuple(profile(p, state.effort.places, self._now) for p, state in states))

    def capture(self, process: Process, plan: CapturePlan) -> bytes:
        sampler, job_rank = self._job_ranks[process.pid]
        if not self._machine.debugger:
            raise CaptureFailed("no debugger is found on this node")
        if job_rank.state_at(self._now).gpu_lost:
            raise CaptureFailed("its GPU is lost")
        raw_looks = [self._take_look(sampler, job_rank, number * plan.gap_s) for number in range(plan.looks)]
        series = Series(looks=compared(raw_looks))
        return pack(Findings(origin=self.origin, series=(series,), source_files=sources_of(series)))

    def _take_look(self, sampler: Sampler, job_rank: JobRank, later_s: float) -> RawLook:
        shape, at = self._machine.shape, self._now + later_s
        if shape.vendor != "intel":
            return take_look(shape, sampler.address, job_rank, at)
        state = job_rank.state_at(at)
        group = queue_group(
            job_rank.process.pid, sampler.address, state, sampler.worked_s + later_s * state.works
        )
        look = Look(
            vendor="intel",
            process=job_rank.process.key,
            taken_at=at,
            devices=(Device(name=shape.model, pci_address=sampler.address),),
            queue_groups=(group,),
            waves_unseen=WAVES_UNSEEN,
        )
        return RawLook(look)

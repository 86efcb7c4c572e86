"""The fleet's messages: the real agent's, on simulated H100 nodes, and the same gauges for Prometheus."""

import functools
import math
import random
import zlib
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from wavewatch.agents.backends.simulated.agent import SimulatedAgent
from wavewatch.agents.backends.simulated.fleets import build
from wavewatch.agents.backends.simulated.shapes import gpu_uuid
from wavewatch.formats.packed_pulse import pack, parts_of
from wavewatch.model.gpu_health import READINGS, Count, GpuHealth, Width
from wavewatch.model.messages import InventoryMessage, PulseMessage
from wavewatch.model.network import (
    Adapter,
    FileServer,
    HostInventory,
    HostReading,
    PcieSettings,
    Port,
    PortReading,
)
from wavewatch.model.pulse import GAUGES, CollectorHealth, GpuReading

INTERVAL_S = 10
GPUS_PER_NODE = 8
NODES_PER_JOB = 8
_JOB_LIFE_S = 7200
_FRAMES = 360  # so that no hour repeats itself
_JOB = "@JOB@"
_COUNTERS = GAUGES[GAUGES.index("engine_active_percent") : GAUGES.index("corrected_errors")]
_ENVIRONMENT = {"MASTER_ADDR": "10.20.0.17", "MASTER_PORT": "29500", "SLURM_JOB_NAME": "pretrain-70b"}
_COUNTS = ("remapped_rows", "uncorrectable", "pcie_replays", "link_errors", "link_crc_errors")
_HEALTH = GpuHealth(
    read=tuple(READINGS),
    counts=dict.fromkeys(_COUNTS, Count(0, 0.0)),
    pcie=Width(16, 16, 16),
    links=Width(18, 18, 18),
)
_HOST = HostReading(
    ports=tuple(PortReading(name=f"mlx5_{n}", state="up", rate_gbps=400.0) for n in range(GPUS_PER_NODE)),
    file_servers=(FileServer(name="10.20.0.5", file_system="nfs4", path="/mnt/data", state="answers"),),
    pcie=PcieSettings(virtual_machine=False, iommu="passthrough", vendors=("nvidia",), acs_redirects=()),
)


def node_name(number: int) -> str:
    return f"gpu-{number:05}"


def stations() -> list[SimulatedAgent]:
    return [
        SimulatedAgent(each)
        for each in build("healthy", NODES_PER_JOB * GPUS_PER_NODE, shape="h100").machines
    ]


def pulses(station: SimulatedAgent, times: list[float]) -> Iterator[PulseMessage]:
    chance = random.Random(station.machine.name)
    for at in times:
        message = next(sent.message for sent in station.step(at) if isinstance(sent.message, PulseMessage))
        owned = {"job": _JOB, "job_name": _JOB, "slurm_job": _JOB, "environment": _ENVIRONMENT}
        processes = tuple(replace(process, **owned) for process in message.pulse.processes)
        yield like_real(replace(message, pulse=replace(message.pulse, processes=processes)), chance)


def like_real(message: PulseMessage, chance: random.Random) -> PulseMessage:
    """With what the simulator leaves out: noise, health, ports, mounts and the collectors' times."""
    gpus = tuple(_noisier(reading, chance) for reading in message.pulse.gpus)
    names = [*(each.name for each in message.pulse.collectors), "infiniband", "mounts", "pcie"]
    timed = tuple(CollectorHealth(name=name, state="ok", duration_s=chance.random() / 100) for name in names)
    return replace(message, pulse=replace(message.pulse, gpus=gpus, collectors=timed, host=_HOST))


def _noisier(reading: GpuReading, chance: random.Random) -> GpuReading:
    """Each counter gets noise of its own, and as many digits as NVML's, which neither side can compress."""
    old = reading.gauges
    counters = {name: round(getattr(old, name) * chance.gauss(1, 0.005), 5) for name in _COUNTERS}
    watts, celsius = round(old.power_watts + chance.gauss(0, 2), 3), old.temperature_celsius + 6
    gauges = replace(old, power_watts=watts, memory_temperature_celsius=celsius, **counters)
    return replace(reading, gauges=gauges, health=_HEALTH)


def inventory(station: SimulatedAgent, number: int) -> InventoryMessage:
    name, machine = node_name(number), station.machine
    facts = _first_message(station).inventory
    gpus = tuple(replace(gpu, uuid=gpu_uuid("nvidia", name, gpu.index)) for gpu in facts.gpus)
    adapters = (
        Adapter(name=port.name, ports=(Port(name=port.name),), nearest_gpus=(gpu.pci_address,))
        for port, gpu in zip(_HOST.ports, gpus, strict=True)
    )
    facts = replace(facts, gpus=gpus, host=HostInventory(adapters=tuple(adapters)))
    return replace(_first_message(station), inventory=facts, labels=machine.labels)


_first_messages: dict[str, InventoryMessage] = {}


def _first_message(station: SimulatedAgent) -> InventoryMessage:
    if station.machine.name not in _first_messages:
        _first_messages[station.machine.name] = SimulatedAgent(station.machine).step(0)[0].message
    return _first_messages[station.machine.name]


def series(number: int, gauges: tuple[str, ...] = GAUGES) -> list[str]:
    """Named and labelled as dcgm-exporter's are, GPU by GPU."""
    name = node_name(number)
    return [
        f'gpu_{gauge}{{gpu="{index}",UUID="{gpu_uuid("nvidia", name, index)}",device="nvidia{index}",'
        f'pci_bus_id="00000000:{index:02X}:00.0",modelName="NVIDIA H100 80GB HBM3",Hostname="{name}",'
        f'DCGM_FI_DRIVER_VERSION="580.95.05"}}'
        for index in range(GPUS_PER_NODE)
        for gauge in gauges
    ]


def values(message: PulseMessage) -> tuple[float, ...]:
    return tuple(getattr(reading.gauges, name) for reading in message.pulse.gpus for name in GAUGES)


class Reel:
    """An hour of one job, which every job of the fleet plays from its own place, under its own name."""

    def __init__(self) -> None:
        times = [float(INTERVAL_S * step) for step in range(-6, _FRAMES)]
        self.sick_from: dict[int, float] = {}  # by node: from then on, its first GPU needs a reset
        self._tails: list[list[bytes]] = []
        self._parts: list[list[tuple[bytes, bytes]]] = []
        self._values: list[list[tuple[float, ...]]] = []
        one_copy: dict[bytes, bytes] = {}
        for station in stations():
            messages = list(pulses(station, [1e9 + at for at in times]))[-_FRAMES:]
            bodies = [msgspec.json.encode(each) for each in messages]
            self._tails.append(
                [each.partition(b',"boot"')[2].rpartition(b',"uptime_s"')[0] for each in bodies]
            )
            self._parts.append([(one_copy.setdefault(a, a), b) for a, b in map(opened, bodies)])
            self._values.append([values(each) for each in messages])

    def body(self, number: int, at: float) -> bytes:
        """As JSON, which older agents send."""
        job, place = divmod(number, NODES_PER_JOB)
        tail = _own(self._tails[place][_frame(job, at)], *self._owner(number, at))
        form = b'{"version":1,"id":"%024x","at":%.6f,"boot"%b,"uptime_s":%.6f}'
        return form % (random.getrandbits(96), at, tail, at - 1e9)

    def packed(self, number: int, at: float) -> bytes:
        """What `pack` makes of that, at a fraction of its cost."""
        job, place = divmod(number, NODES_PER_JOB)
        steady, columns = self._parts[place][_frame(job, at)]
        return joined(_compressed(steady, *self._owner(number, at)), columns, at, at - 1e9)

    def _owner(self, number: int, at: float) -> tuple[bytes, bool]:
        job = number // NODES_PER_JOB
        run = int((at + job * 7919) // _JOB_LIFE_S) % 1000  # jobs end, and others take their nodes
        return b"%d%03d" % (job + 1, run), at >= self.sick_from.get(number, math.inf)

    def values(self, number: int, at: float) -> tuple[float, ...]:
        job, place = divmod(number, NODES_PER_JOB)
        return self._values[place][_frame(job, at)]


def _frame(job: int, at: float) -> int:
    return (int(at // INTERVAL_S) + 37 * job) % _FRAMES


def opened(body: bytes) -> tuple[bytes, bytes]:
    """The steady part, and the columns of the changing one."""
    steady, changing = map(zlib.decompress, parts_of(pack(body)))
    return steady, changing[changing.index(b',"gauges"') :]


def joined(steady: bytes, columns: bytes, at: float, uptime_s: float) -> bytes:
    head = b'{"id":"%024x","at":%r,"age_s":0,"uptime_s":%r' % (random.getrandbits(96), at, uptime_s)
    return b"\x01" + msgspec.msgpack.encode((steady, zlib.compress(head + columns)))


def _own(text: bytes, job: bytes, sick: bool) -> bytes:
    return text.replace(_JOB.encode(), job).replace(b'"faults":[]', b'"faults":["remap-pending"]', sick)


@functools.lru_cache(maxsize=20_000)
def _compressed(steady: bytes, job: bytes, sick: bool) -> bytes:
    return zlib.compress(_own(steady, job, sick))

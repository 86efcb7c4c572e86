"""The output of rocminfo."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from wavewatch.formats.amd import kfd, pools
from wavewatch.formats.amd.cards import into_cards
from wavewatch.model.topology import Gpu, NumaNode

_AGENT = re.compile(r"^[> \t]*Agent \d+[ \t\\]*$", re.MULTILINE)
_SEGMENTS = {"GLOBAL": pools.GLOBAL_SEGMENT, "GROUP": pools.GROUP_SEGMENT}
_FLAGS = {
    "KERNARG": pools.KERNARG,
    "FINE GRAINED": pools.FINE,
    "COARSE GRAINED": pools.COARSE,
    "EXTENDED FINE GRAINED": pools.EXTENDED_FINE,
}
_Fields = dict[str, str]


class Listing(NamedTuple):
    gpus: tuple[Gpu, ...]
    numa_nodes: tuple[NumaNode, ...]
    unplaced_gpus: int  # listed, but without the address that a record needs
    cut: bool


@dataclass
class _Agent:
    fields: _Fields = field(default_factory=dict)
    pools: list[_Fields] = field(default_factory=list)
    whole: bool = False  # its pools are all there


def is_rocminfo(text: str) -> bool:
    return "HSA System Attributes" in text or ("Marketing Name:" in text and bool(_AGENT.search(text)))


def parse(text: str) -> Listing:
    cut = "*** Done ***" not in text
    if cut:  # the last line may end inside a number
        text = text.rpartition("\n")[0]
    agents = [_agent(block) for block in _AGENT.split(text)[1:]]
    gpus = [agent for agent in agents if agent.fields.get("Device Type") == "GPU"]
    placed = [_gpu(agent, at) for agent in gpus if (at := _number(agent.fields.get("BDFID"))) is not None]
    cpus = [agent for agent in agents if agent.fields.get("Device Type") == "CPU"]
    numa_nodes = tuple(
        pools.numa_node(_number(agent.fields.get("Node")) or number, [*map(_pool, agent.pools)], None)
        for number, agent in enumerate(cpus)
        if agent.whole or not cut
    )
    return Listing(into_cards(placed), numa_nodes, len(gpus) - len(placed), cut)


def _agent(block: str) -> _Agent:
    agent = _Agent()
    fields = agent.fields
    for line in block.splitlines():
        key, _, value = (" ".join(part.split()) for part in line.strip("> \t\\").partition(":"))
        if key == "ISA Info":  # which has a Name of its own
            agent.whole = True
            break
        if re.fullmatch(r"Pool \d+", key):
            agent.pools.append(fields := {})
        else:
            fields.setdefault(key.replace("Acessible", "Accessible"), value)  # as older versions spell it
    return agent


def _gpu(agent: _Agent, location: int) -> Gpu:
    fields, uuid = agent.fields, agent.fields.get("Uuid")
    device = _number(fields.get("Chip ID"))
    return Gpu(
        vendor="amd",
        pci_address=kfd.pci_address(0, location),
        index=0,
        uuid=None if uuid == "GPU-XX" else uuid,
        model=fields.get("Marketing Name") or None,
        architecture=fields.get("Name") or None,
        compute_units=_number(fields.get("Compute Unit")),
        lanes_per_wave=_number(fields.get("Wavefront Size")),
        pools=pools.device_pools([*map(_pool, agent.pools)]),
        properties={"PCI id": f"1002:{device:04x}"} if device else {},
    )


def _pool(fields: _Fields) -> pools.HsaPool:
    segment, _, flags = fields.get("Segment", "").partition("; FLAGS:")
    size, granule = _number(fields.get("Size")), _number(fields.get("Alloc Granule"))
    truth = {"TRUE": True, "FALSE": False}
    return pools.HsaPool(
        segment=_SEGMENTS.get(segment),
        flags=sum({_FLAGS.get(flag.strip(), 0) for flag in flags.split(",")}),
        size_bytes=None if size is None else size * 1024,
        allocatable=truth.get(fields.get("Allocatable", "")),
        accessible_by_all=truth.get(fields.get("Accessible by all", "")),
        granule_bytes=None if granule is None else granule * 1024,
    )


def _number(text: str | None) -> int | None:
    match = re.match(r"[0-9]{1,15}", text or "")
    return int(match[0]) if match else None

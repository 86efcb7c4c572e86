"""Puts together the Node for the machine that the agent runs on."""

from collections.abc import Sequence
from functools import partial

from wavewatch.agents.backends import registry
from wavewatch.agents.backends.contract import Options
from wavewatch.agents.hardware import Hardware
from wavewatch.agents.linux import host
from wavewatch.agents.linux.processes import ProcessTable
from wavewatch.agents.node import Node

_FIRST_INVENTORY_WAIT_S = 30


def local_node(options: Options, backends: Sequence[str] = (), gpus: Sequence[str] = ()) -> Node:
    starters = {name: partial(registry.start, name, options) for name in backends or registry.native_names()}
    hardware = Hardware(starters, host.inventory(options.root), gpus)
    hardware.refresh(_FIRST_INVENTORY_WAIT_S)
    return Node(host.boot_id(options.root), hardware, ProcessTable(options.root))

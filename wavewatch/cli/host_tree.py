"""A node's network ports, mounts and PCIe settings as a tree for the terminal."""

from rich.tree import Tree

from wavewatch.cli.output import line, show
from wavewatch.diagnosis.host_facts import host_of
from wavewatch.diagnosis.host_rows import PortRow, port_rows, setting_rows
from wavewatch.diagnosis.labels import state_label
from wavewatch.diagnosis.wording import count
from wavewatch.model.pulse import Pulse
from wavewatch.model.topology import Inventory

_STYLES = {"up": "green", "answers": "green", "down": "bold red", "was-up": "yellow", "waiting": "yellow"}


def print_host(inventory: Inventory, pulse: Pulse) -> None:
    if ports := port_rows(inventory, pulse):
        tree = Tree(line((count(len(ports), "network port"), "bold")))
        for port in ports:
            _add_port(tree, port)
        show(tree)
    if servers := host_of(pulse).file_servers:
        tree = Tree(line((count(sum(each.mounts for each in servers), "network mount"), "bold")))
        for each in servers:
            more = f"and {each.mounts - 1} more" if each.mounts > 1 else None
            tree.add(
                line(
                    (each.path, "bold"), more, each.file_system, each.name, _state(each.state), each.evidence
                )
            )
        show(tree)
    if settings := setting_rows(pulse):
        tree = Tree(line(("PCIe peer-to-peer", "bold")))
        for name, value in settings:
            tree.add(line((name, "dim"), value or "unknown"))
        show(tree)


def _state(state: str) -> tuple[str, str]:
    return state_label(state), _STYLES.get(state, "dim")


def _add_port(tree: Tree, port: PortRow) -> None:
    adapter = port.adapter
    firmware = adapter.firmware and f"firmware {adapter.firmware}"
    about = (adapter.model, adapter.pci_address, firmware, adapter.driver, adapter.driver_version)
    near = port.nearest and f"near {port.nearest}"
    facts = (" ".join(filter(None, about)), "dim")
    branch = tree.add(line((port.name, "bold"), _state(port.state), port.kind, port.rate, near, facts))
    for note in port.notes:
        branch.add(line(note))

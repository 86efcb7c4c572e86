"""A very large fleet at little cost: copies of a small one, each with its own nodes, GPUs and jobs."""

from collections.abc import Iterator
from dataclasses import replace

from wavewatch.agents.backends.simulated.shapes import gpu_uuid
from wavewatch.agents.backends.simulated.stations import Sent, Station
from wavewatch.agents.backends.simulated.world import Fleet
from wavewatch.model.messages import InventoryMessage, Message, PulseMessage


class Crowd:
    """The copies share their readings, and so their troubles. They take no captures."""

    def __init__(self, fleet: Fleet, gpus: int) -> None:
        """The last copy ends with the node that brings the fleet to `gpus`."""
        self._stations = [Station(replace(machine, consent="never")) for machine in fleet.machines]
        self._copies: list[tuple[int, int, str]] = []  # the copy's number, the original's index, the name
        while gpus > 0:
            copy, index = divmod(len(self._copies), len(fleet.machines))
            machine = fleet.machines[index]
            self._copies.append((copy, index, f"{machine.name}.{copy}"))
            gpus -= 1 if machine.replays else machine.shape.cards

    def step(self, now: float, interval_s: float = 10) -> Iterator[tuple[str, Sent]]:
        originals = [station.step(now, interval_s) for station in self._stations]
        return (
            (name, Sent(kind, _copied(message, name, copy)))
            for copy, index, name in self._copies
            for kind, message in originals[index]
        )


def _copied(message: Message, name: str, copy: int) -> Message:
    if isinstance(message, PulseMessage):
        processes = tuple(
            replace(each, job=f"{each.job}/{copy}", job_name=f"{each.job_name}-{copy}") if each.job else each
            for each in message.pulse.processes
        )
        return replace(message, pulse=replace(message.pulse, processes=processes))
    if isinstance(message, InventoryMessage):
        gpus = tuple(
            replace(gpu, uuid=gpu_uuid(gpu.vendor, name, gpu.index)) for gpu in message.inventory.gpus
        )
        labels = message.labels | {"hall": f"h{copy:03}"}
        return replace(message, inventory=replace(message.inventory, gpus=gpus), labels=labels)
    return message

"""Takes looks at a process's queues. No debugger is involved, and the process is not paused."""

import time
from collections.abc import Sequence

from wavewatch.agents.backends.contract import CaptureFailed, CapturePlan
from wavewatch.agents.backends.intel.cards import Card
from wavewatch.agents.backends.intel.clients import Clients, read_clients
from wavewatch.agents.backends.intel.descriptors import Descriptors
from wavewatch.agents.backends.intel.owners import candidates, with_owners
from wavewatch.agents.backends.intel.queue_lists import read_queues
from wavewatch.formats.intel.names import WAVES_UNSEEN
from wavewatch.model.common import Origin
from wavewatch.model.findings import Findings, Series
from wavewatch.model.processes import Process
from wavewatch.model.queues import Queue, QueueGroup
from wavewatch.model.waves import Device, Look

_SHARED = "The driver names no queue's owner. A queue shown with no pid may be another process's."


def take_looks(process: Process, cards: Sequence[Card], plan: CapturePlan, origin: Origin) -> Findings:
    used = _used_cards(process.pid, cards)
    looks, notes = [], set[str]()
    for number in range(plan.looks):
        time.sleep(plan.gap_s if number else 0)
        looks.append(_look(process, used, notes))
    if any(len(clients) > 1 for clients in used.values()):
        notes.add(_SHARED)
    return Findings(origin=origin, series=(Series(looks=tuple(looks)),), notes=tuple(sorted(notes)))


def _used_cards(pid: int, cards: Sequence[Card]) -> dict[Card, Clients]:
    if not cards:
        raise CaptureFailed("this node has no Intel GPU any more")
    descriptors, now = Descriptors(cards[0].root), time.monotonic()
    held = [card for card in cards if pid in descriptors.holders(card, now)]
    awake = {card: read_clients(card, descriptors.holders(card, now)) for card in held if not card.asleep}
    if held and not awake:
        raise CaptureFailed("its GPU is powered down, so it has no work there")
    used = {card: clients for card, clients in awake.items() if pid in clients}
    if not used:
        raise CaptureFailed("the process is gone, or no longer on an Intel GPU")
    return used


def _look(process: Process, used: dict[Card, Clients], notes: set[str]) -> Look:
    queues: list[Queue] = []
    groups: list[QueueGroup] = []
    problems = []
    for card, clients in used.items():
        if card.asleep:
            continue
        found = with_owners(read_queues(card), clients)
        problems += [f"{card.pci_address}: {found.problem}"] if found.problem else []
        queues += [queue for queue in found.queues if _concerns(process.pid, (queue,), clients)]
        groups += [group for group in found.groups if _concerns(process.pid, group.queues, clients)]
    if problems and not queues and not groups:
        raise CaptureFailed(f"{problems[0]}; the agent needs root, and debugfs at /sys/kernel/debug")
    notes.update(f"Queues may be missing on {problem}." for problem in problems)
    return Look(
        vendor="intel",
        process=process.key,
        taken_at=time.time(),
        devices=tuple(Device(pci_address=card.pci_address) for card in used),
        queues=tuple(queues),
        queue_groups=tuple(groups),
        waves_unseen=WAVES_UNSEEN,
        cut=bool(problems),
    )


def _concerns(pid: int, members: Sequence[Queue], clients: Clients) -> bool:
    """Every process waits for the driver's own queues, while they have work."""
    return pid in candidates(members, clients) or any(q.kernel_owned and q.pending for q in members)

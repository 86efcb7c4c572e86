"""Groups the agents that a ROCm tool lists into cards: each partition is an agent of its own."""

from collections.abc import Iterable
from dataclasses import replace

from wavewatch.model.topology import Gpu, Partition


def into_cards(agents: Iterable[Gpu]) -> tuple[Gpu, ...]:
    """A partition's index stands in for the PCI function. Tools that drop the domain repeat addresses."""
    cards: list[list[Gpu]] = []
    latest: dict[str, list[Gpu]] = {}
    for agent in agents:
        slot = agent.pci_address[:-2]
        card = latest.get(slot)
        if card is None or not _is_sibling(agent, card[-1]):
            cards.append(card := [])
            latest[slot] = card
        card.append(agent)
    return tuple(_card(index, card) for index, card in enumerate(cards))


def _is_sibling(agent: Gpu, last: Gpu) -> bool:
    if agent.pci_address == last.pci_address:  # older kernels add no index, and repeat the UUID
        return agent.uuid is not None and agent.uuid == last.uuid
    return agent.pci_address > last.pci_address


def _card(index: int, agents: list[Gpu]) -> Gpu:
    first = agents[0]
    if len(agents) == 1:
        return replace(first, index=index)
    units = [agent.compute_units for agent in agents]
    return replace(
        first,
        index=index,
        pci_address=f"{first.pci_address[:-1]}0",
        compute_units=None if None in units else sum(filter(None, units)),
        pools=(),
        partitions=tuple(
            Partition(id=str(number), compute_units=agent.compute_units, pools=agent.pools)
            for number, agent in enumerate(agents)
        ),
    )

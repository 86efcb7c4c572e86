"""Chooses which ranks of a job to capture. Every attach pauses a process, so a large job is sampled."""

from collections import Counter
from collections.abc import Collection, Sequence

from wavewatch.diagnosis import footprints
from wavewatch.diagnosis.communicators import Comparison
from wavewatch.model.jobs import Rank

_MOST_ODD = 12
_MOST_ORDINARY = 4
_MOST = 32  # NCCL's counts come with the first captures, and can point at further ranks


def ranks_to_capture(
    ranks: Sequence[Rank], allowed: Collection[int], asked: Collection[int], counts: Comparison
) -> list[int]:
    """Indices of the ranks to add to those `asked`, oddest first: a node captures one process at a time."""
    still = [index for index, rank in enumerate(ranks) if rank.state in ("stalled", "idle")]
    states = Counter(ranks[index].state for index in still)
    company = {index: len(group) for group in footprints.groups(ranks)[1:] for index in group}
    pointed_at = counts.behind.keys() | counts.astray
    fewer = "idle" if states["idle"] <= states["stalled"] else "stalled"
    odd = [i for i in still if i in pointed_at or i in company or ranks[i].state == fewer]
    rarity = {index: company.get(index, states[ranks[index].state]) for index in odd}
    odd.sort(key=lambda index: (rarity[index] > 1, index not in pointed_at, rarity[index]))
    ordinary = sorted(set(still) - set(odd))
    if len(still) <= _MOST_ODD + _MOST_ORDINARY:
        chosen = odd + ordinary
    else:
        wanted = max(_MOST_ORDINARY - sum(index in asked for index in ordinary), 0)
        # A node that has an odd rank to capture is spared, so that nothing comes before that.
        busy = {ranks[index].node for index in odd[:_MOST_ODD]}
        free = [index for index in ordinary if index in allowed and index not in asked]
        free = [index for index in free if ranks[index].node not in busy] or free
        spread = free[:: -(-len(free) // wanted)] if free and wanted else []
        chosen = [index for index in odd if index in allowed][:_MOST_ODD] + spread
    return [index for index in chosen if index in allowed and index not in asked][
        : max(_MOST - len(asked), 0)
    ]

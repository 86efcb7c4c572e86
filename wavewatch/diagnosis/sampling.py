"""Chooses which ranks of a job to capture."""

from collections import Counter
from collections.abc import Sequence

from wavewatch.model.jobs import Rank

_MOST_ODD = 12
_MOST_ORDINARY = 4


def ranks_to_capture(ranks: Sequence[Rank]) -> list[Rank]:
    """The odd ranks, and a few of the rest. Every attach pauses a process, so a large job is sampled."""
    still = [rank for rank in ranks if rank.state in ("stalled", "idle")]
    crowd = Counter((rank.state, rank.footprint) for rank in still)
    by_rarity = sorted(still, key=lambda rank: crowd[rank.state, rank.footprint])
    if len(still) <= _MOST_ODD + _MOST_ORDINARY:
        return by_rarity
    usual = crowd.most_common(1)[0][0]
    odd = [rank for rank in by_rarity if (rank.state, rank.footprint) != usual]
    ordinary = [rank for rank in still if (rank.state, rank.footprint) == usual]
    return odd[:_MOST_ODD] + ordinary[:: -(-len(ordinary) // _MOST_ORDINARY)]

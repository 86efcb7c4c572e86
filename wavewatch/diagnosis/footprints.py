"""Counters cannot name a kernel, but they count its waves. Ranks in one kernel leave the same footprint."""

from collections.abc import Sequence
from statistics import median

from wavewatch.model.jobs import Rank

_ALIKE = 0.1
_UNLIKE = 0.25
_SMALLEST_CROWD = 7  # in a short pipeline, one stage alone can differ by design


def differences(ranks: Sequence[Rank]) -> dict[int, float]:
    """From the usual footprint on that model of GPU, as a share; by index, for ranks that have one."""
    result = {}
    for kind in {(rank.gpu_model, len(rank.load)) for rank in ranks if rank.load}:
        loads = {i: rank.load for i, rank in enumerate(ranks) if (rank.gpu_model, len(rank.load)) == kind}
        usual = [median(column) for column in zip(*loads.values(), strict=True)]
        for index, load in loads.items():
            result[index] = max(abs(a - b) / max(a, b, 1e-9) for a, b in zip(load, usual, strict=True))
    return result


def unusual(ranks: Sequence[Rank]) -> dict[int, float]:
    return {index: share for index, share in differences(ranks).items() if share > _ALIKE}


def lone_outlier(ranks: Sequence[Rank]) -> int | None:
    """The one rank that differs clearly, where a crowd of others agrees."""
    odd = unusual(ranks)
    if len(odd) != 1:
        return None
    ((index, share),) = odd.items()
    crowd = sum(bool(rank.load) and rank.gpu_model == ranks[index].gpu_model for rank in ranks) - 1
    return index if share > _UNLIKE and crowd >= _SMALLEST_CROWD else None

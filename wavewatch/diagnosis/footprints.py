"""Counters cannot name a kernel, but they count its waves. Ranks in one kernel leave the same footprint."""

from collections.abc import Sequence

from wavewatch.model.jobs import Rank

_ALIKE = 0.1
_UNLIKE = 0.25
_SMALLEST_MAJORITY = 7  # in a short pipeline, one stage alone can differ by design
_SMALLEST_GROUP = 3


def groups(ranks: Sequence[Rank]) -> list[list[int]]:
    """The indices of the ranks with a footprint, in groups that are alike. The largest comes first."""
    found: list[list[int]] = []
    placed: dict[object, list[int]] = {}  # thousands of ranks have the very same footprint
    for index, rank in enumerate(ranks):
        if rank.load:
            group = placed.get(key := (rank.gpu_model, rank.load)) or next(
                (each for each in found if _difference(ranks[each[0]], rank) <= _ALIKE), None
            )
            if group is None:
                found.append(group := [])
            group.append(index)
            placed[key] = group
    return sorted(found, key=len, reverse=True)


def unshared(ranks: Sequence[Rank]) -> set[int]:
    """Those whose footprint no other rank shares, where others on that model of GPU do share one."""
    alike = groups(ranks)
    models = {ranks[each[0]].gpu_model for each in alike if len(each) > 1}
    return {each[0] for each in alike if len(each) == 1 and ranks[each[0]].gpu_model in models}


def lone_outlier(ranks: Sequence[Rank]) -> int | None:
    """The one rank that differs clearly, where every other rank is in a group."""
    *others, last = groups(ranks) or [[]]
    if len(last) != 1 or not others or len(others[-1]) < _SMALLEST_GROUP:
        return None
    odd = ranks[last[0]]
    has_majority = any(
        len(each) >= _SMALLEST_MAJORITY and ranks[each[0]].gpu_model == odd.gpu_model for each in others
    )
    return (
        last[0]
        if has_majority and all(_difference(ranks[each[0]], odd) > _UNLIKE for each in others)
        else None
    )


def _difference(one: Rank, other: Rank) -> float:
    if (one.gpu_model, len(one.load)) != (other.gpu_model, len(other.load)):
        return 1
    return max(abs(a - b) / max(a, b, 1e-9) for a, b in zip(one.load, other.load, strict=True))

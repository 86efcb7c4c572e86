"""Orders a hang's evidence: what the suspect shows, and then what the other ranks show."""

from collections import Counter
from collections.abc import Sequence

from wavewatch.diagnosis.wording import count, listing, ranges
from wavewatch.model.jobs import Rank

_STATES = {
    "stalled": "its GPU is busy, and does next to no work",
    "idle": "its GPU runs no kernel",
    "working": "its GPU still works",
    "lost": "its GPU is lost",
    "silent": "its node sends nothing",
    "exited": "it has exited",
    "unknown": "its GPU cannot be read",
}


def led_by_suspect(
    more: Sequence[str], ranks: Sequence[Rank], suspect: Rank | None, suspect_node: str | None
) -> tuple[str, ...]:
    lines = (*_about_ranks(ranks, suspect, suspect_node), *more)
    return tuple(sorted(lines, key=lambda line: not line.startswith(suspect.label))) if suspect else lines


def _about_ranks(ranks: Sequence[Rank], suspect: Rank | None, suspect_node: str | None) -> list[str]:
    lines = []
    if suspect:
        lines.append(f"{suspect.label}{', the suspect' if ranks[1:] else ''}: {_shown_by(suspect)}")
    elif there := [rank for rank in ranks if rank.node == suspect_node]:
        odd = [rank for rank in there if rank.state != "stalled"] or there
        states = listing(sorted({rank.state for rank in odd}))
        lines.append(f"{_names(odd)} on {suspect_node}, the suspect node: {states}")
    others = [
        r for r in ranks if r.state == "stalled" and r is not suspect and (suspect or r.node != suspect_node)
    ]
    if others:
        among = f", one of {count(len(others), 'stalled rank')}" if others[1:] else ""
        lines.append(f"{others[0].label}{among}: {_shown_by(others[0])}")
    if len(ranks) > 1:
        numbers = Counter(rank.state for rank in ranks).most_common()
        parts = [f"{n:,} {'is' if n == 1 else 'are'} {state}" for state, n in numbers]
        alike = f"all {len(ranks):,} ranks are {numbers[0][0]}"
        lines.append(f"of the {len(ranks):,} ranks, {listing(parts, len(parts))}" if parts[1:] else alike)
    return lines


def _shown_by(rank: Rank) -> str:
    is_read = rank.state not in ("silent", "exited")
    return (rank.evidence if is_read else None) or _STATES[rank.state]


def _names(ranks: Sequence[Rank]) -> str:
    numbers = sorted(rank.process.rank for rank in ranks if rank.process.rank is not None)
    if len(numbers) < len(ranks):
        return count(len(ranks), "rank")
    return f"rank{'s' * (len(numbers) > 1)} {ranges(tuple(numbers))}"

"""Tells from what amdgpu and KFD show whether a process works on a GPU, or only keeps it busy."""

from collections.abc import Sequence
from typing import NamedTuple

from wavewatch.diagnosis.activity import Judgement
from wavewatch.diagnosis.wording import count
from wavewatch.model.pulse import Activity, Gauges

# No threshold here has been measured on an AMD GPU.
_BUSY = 95
_MOST_POWER_OF_A_SPIN = 0.6  # of the limit. Arithmetic that needs no memory shows only as power
_BY_PRIORITY: tuple[Activity, ...] = ("stalled", "working", "kernels-end", "unknown", "idle")


class Work(NamedTuple):
    """One process on one GPU or partition, at one moment."""

    compute_queues: int | None = None
    occupied_units: int | None = None  # its resident waves, in compute units' worth
    transfers: int | None = None  # rises with copies and page migrations
    evicted_ms: int | None = None

    @property
    def may_run(self) -> bool:
        return self.compute_queues != 0 and self.occupied_units != 0


class CardContext(NamedTuple):
    card: Gauges  # which cover all of its partitions
    partition: bool = False
    neighbours: bool = False  # another process may be running kernels on the card


def judge_process(work: Work, earlier: Work | None, context: CardContext) -> Judgement:
    before = earlier or Work()
    if _rose(before.transfers, work.transfers):
        return Judgement("working", "it copies or migrates memory")
    if work.compute_queues == 0:
        return Judgement("idle", "it has no compute queue")
    if _rose(before.evicted_ms, work.evicted_ms) and not work.occupied_units:
        return Judgement("unknown", "the driver took its queues off the GPU for a while")
    card, units = context.card, work.occupied_units
    if _shows_work(card) and not context.neighbours:
        return Judgement("working", _figures(card))
    if units is not None and before.occupied_units not in (None, units):
        return Judgement("kernels-end", "the number of its resident waves changed")
    if units == 0:
        between = not context.neighbours and 0 < (card.utilization_percent or 0) < _BUSY
        return _kernels_end(card) if between else Judgement("idle", "no wave of it is resident")
    return _judge_running(units, context)


def _judge_running(units: int | None, context: CardContext) -> Judgement:
    card, load = context.card, context.card.utilization_percent
    if load == 0:
        return (
            Judgement("unknown", "a kernel has just begun") if units else Judgement("idle", "no kernel ran")
        )
    if load is None or card.memory_activity_percent is None:
        return Judgement(
            "unknown", f"the driver gives no {'utilisation' if load is None else 'memory activity'}"
        )
    if _shows_work(card):
        return Judgement("unknown", f"{_figures(card)}, which another process on the card may cause")
    # A card's utilisation is the mean of its dies, so one stalled partition shows as a fraction.
    if load < _BUSY and not (context.partition and units):
        return Judgement("unknown", _figures(card)) if context.partition else _kernels_end(card)
    if units is None:
        return Judgement(
            "stalled", f"{_figures(card)}; waves cannot be counted, so this rests on counters alone"
        )
    return Judgement(
        "stalled", f"{_figures(card)}, and waves stay resident on {count(units, 'compute unit')}"
    )


def judge_device(processes: Sequence[Judgement], context: CardContext) -> Judgement:
    """A whole card, or a partition, from the judgements of its processes."""
    card, load = context.card, context.card.utilization_percent
    if not context.partition and _shows_work(card):
        return Judgement("working", _figures(card))
    if processes:
        return min(processes, key=lambda each: _BY_PRIORITY.index(each.activity))
    if context.partition or load == 0:
        return Judgement("idle", "no process uses it")
    if load is None:
        return Judgement("unknown", "the driver gives no utilisation")
    if load < _BUSY:
        return _kernels_end(card)
    return Judgement("unknown", f"{_figures(card)}, and no compute process uses it")


def _shows_work(card: Gauges) -> bool:
    watts, limit = card.power_watts, card.power_limit_watts
    hot = bool(watts and limit and watts > _MOST_POWER_OF_A_SPIN * limit)
    # A display reads memory too, so traffic counts only while the GPU is in use.
    return card.utilization_percent != 0 and (bool(card.memory_activity_percent) or hot)


def _kernels_end(card: Gauges) -> Judgement:
    return Judgement("kernels-end", f"{_figures(card)}, so kernels end")


def _rose(before: int | None, after: int | None) -> bool:
    return before is not None and after is not None and after > before


def _figures(card: Gauges) -> str:
    figures = (
        ("utilisation {:.0f}%", card.utilization_percent),
        ("memory activity {:.0f}%", card.memory_activity_percent),
        ("{:.0f} W", card.power_watts),
    )
    return ", ".join(form.format(value) for form, value in figures if value is not None)

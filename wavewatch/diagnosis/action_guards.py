"""When wavewatch may act in a scheduler, and when it must not."""

from collections.abc import Sequence
from typing import NamedTuple

from wavewatch.diagnosis.labels import OUT_OF_SERVICE
from wavewatch.diagnosis.wording import count, duration
from wavewatch.model.actions import OnHang, asked_on_hang
from wavewatch.model.causes import Cause
from wavewatch.model.jobs import Rank

TOGETHER_S = 900
_LEAST_NODES, _LEAST_JOBS = 3, 10  # fewer fail together by chance, however small the fleet


class Troubles(NamedTuple):
    """What has begun within TOGETHER_S, beside the size of the fleet."""

    failed_nodes: int
    nodes: int
    hung_jobs: int
    jobs: int


def takes_node_out(cause: Cause | None) -> bool:
    return cause is not None and cause.domain != "job" and cause.action in OUT_OF_SERVICE


def most_drained(nodes: int, percent: float) -> int:
    """At least one, or a small fleet could drain nothing."""
    return max(int(nodes * percent / 100), 1)


def fleet_fault(troubles: Troubles, percent: float) -> str | None:
    """So many failures have one cause, or are a fault of wavewatch. Neither is mended node by node."""
    failed, nodes, hung, jobs = troubles
    if failed >= _LEAST_NODES and failed > most_drained(nodes, percent):
        return (
            f"{failed:,} of {count(nodes, 'node')} have failed or fallen silent within {duration(TOGETHER_S)}"
        )
    if hung >= _LEAST_JOBS and hung > jobs * percent / 100:
        return f"{hung:,} of {count(jobs, 'job')} have hung within {duration(TOGETHER_S)}"
    return None


def on_hang(ranks: Sequence[Rank], by_rule: OnHang | None) -> OnHang | None:
    """A refusal by either side holds. Else the job's own wish goes before a rule's."""
    asked = asked_on_hang([each.process for each in ranks])
    return None if "never" in (asked, by_rule) else asked or by_rule

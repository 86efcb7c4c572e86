"""What every map of the fleet starts from, whatever its filters. It is most of a large map's cost."""

import heapq
from collections import Counter
from collections.abc import Iterable
from itertools import chain

from wavewatch.app.core.context import Context
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet.gpu_healths import GpuHealths
from wavewatch.app.dashboard.fleet.index import NodeRow, snapshot
from wavewatch.app.dashboard.fleet.usage import GpuUsages
from wavewatch.app.nodes.schemas import WORST_STATES_FIRST

_MOST_CHOICES = 50


class Overview:
    def __init__(self, context: Context, scope: Scope) -> None:
        self.nodes, self.unread, self.oldest_at = snapshot(context, scope)
        self.healths = GpuHealths(context, self.nodes)
        self.usages = GpuUsages(context, scope, self.nodes, self.healths)
        self.state_counts, self.usage_counts = count_states(self.nodes), self.usages.count(self.nodes)
        self.differing_nodes = sum([1 for each in self.nodes if each.node.differences])
        self.origins = tuple(sorted(filter(None, {each.node.origin for each in self.nodes})))
        self.choices = _choices(self.nodes)


def count_states(nodes: list[NodeRow]) -> dict[str, int]:
    counts = Counter[str]()
    for states, alike in Counter([each.states for each in nodes]).items():
        for state in states:
            counts[state] += alike
    return {state: counts[state] for state in WORST_STATES_FIRST if counts[state]}


def _choices(nodes: list[NodeRow]) -> dict[str, list[str]]:
    def some(columns: Iterable[Iterable[str]]) -> list[str]:
        return heapq.nsmallest(_MOST_CHOICES, set(chain.from_iterable(columns)) - {""})

    sample = nodes[:: len(nodes) // 500 + 1]  # jobs, users and labels are only suggestions
    digests = [each.digest for each in sample if each.digest]
    return {
        "vendor": some({each.node.vendors for each in nodes}),
        "model": some({each.node.models for each in nodes}),
        "job": some(digest.job_names for digest in digests),
        "user": some(names for digest in digests for names in digest.users),
        "label": some([f"{key}={value}"[:200] for key, value in n.node.labels.items()] for n in sample),
        "label_key": some([key[:200] for key in each.node.labels] for each in sample),
        "fact_name": some(profile.values for profile in {each.node.profile for each in sample}),
    }

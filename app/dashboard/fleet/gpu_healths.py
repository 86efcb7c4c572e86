"""The health of each GPU on the map. Nearly all are plainly well, and cost one test for a node."""

from collections import Counter

from wavewatch.app.core.context import Context
from wavewatch.app.dashboard.fleet.index import NodeRow
from wavewatch.app.nodes.health import READ_STATES, gpu_health, load_faults
from wavewatch.model.health import WORST_HEALTH_FIRST, Health


class GpuHealths:
    def __init__(self, context: Context, nodes: list[NodeRow]) -> None:
        with context.database.read() as db:
            faults = load_faults(db)
        now = context.now()
        unread = {states for states in {row.states for row in nodes} if not READ_STATES.issuperset(states)}
        self._others = {
            row.node.id: [
                gpu_health(faults.get(row.node.id, {}), row.stored, each, now) for each in row.node.addresses
            ]
            for row in nodes
            if row.node.id in faults or (unread and row.states in unread)
        }

    def of(self, row: NodeRow) -> list[Health]:
        whole = self._others.get(row.node.id)
        return [whole[at] for at in row.positions] if whole else ["ok"] * len(row.states)

    def count(self, rows: list[NodeRow]) -> dict[Health, int]:
        counts = Counter([each for row in rows if row.node.id in self._others for each in self.of(row)])
        counts["ok"] += sum([len(row.states) for row in rows]) - counts.total()
        return {health: counts[health] for health in WORST_HEALTH_FIRST if counts[health]}

    def critical(self, row: NodeRow) -> tuple[bool, ...] | None:
        """For each GPU of the whole node. None where all are plainly well."""
        whole = self._others.get(row.node.id)
        return tuple([each == "critical" for each in whole]) if whole else None

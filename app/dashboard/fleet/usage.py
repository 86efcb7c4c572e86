"""What each GPU is used for, so that the fleet's numbers add up, and which GPUs are suspects."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, get_args

from sqlalchemy import func, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet.gpu_healths import GpuHealths
from wavewatch.app.dashboard.fleet.index import NodeRow, snapshot
from wavewatch.app.dashboard.fleet.job_keys import is_job
from wavewatch.app.dashboard.fleet.schemas import Usage
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.status import IS_HUNG, JOB_STATUS, LASTS, has_status
from wavewatch.app.jobs.tables import jobs

_c = incidents.c
_JOBS = select(*jobs.c["id", "name", "family", "user", "namespace"], JOB_STATUS.label("status"))
_JOBS = _JOBS.where(has_status("hung", "held-idle"))
_cause = incidents.alias().c
# The number is that of its row in the list, unless that is a group's.
_CAUSE = select(_cause.id).where(_cause.id == _c.folded_into, _cause.kind != "fleet").scalar_subquery()
_SUSPECTS = select(func.coalesce(_CAUSE, _c.id).label("id"), _c.node, _c.gpu, _c.job_id).where(
    _c.resolved_at.is_(None), _c.node.is_not(None), IS_HUNG | (LASTS & (_c.verdict == "slow"))
)
_OnGpus = tuple[tuple[Row, ...], ...]  # for each GPU of a node, its jobs that are hung or held idle


class GpuUsage(NamedTuple):
    usage: Usage
    suspect_in: int | None  # an incident


class GpuUsages:
    """Another owner's job is not known to be hung, so its GPUs count as paused."""

    def __init__(self, context: Context, scope: Scope, nodes: list[NodeRow], healths: GpuHealths) -> None:
        self._named, suspects = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
        with context.database.read() as db:
            for job in db.execute(_JOBS.where(scope.holds(jobs))).all():
                self._named[job.name].append(job)
            for incident in db.execute(_SUSPECTS.where(scope.holds(incidents)).order_by(_c.id)).all():
                suspects[incident.node].append(incident)
        self._statuses: dict[int, tuple[str | None, ...]] = {}
        self._usages = {row.node.id: self._of_node(row, healths) for row in nodes}
        self._suspects = {
            row.node.id: found
            for row in nodes
            if row.node.name in suspects and (found := self._blamed(row, suspects[row.node.name]))
        }

    def of(self, row: NodeRow) -> Sequence[Usage]:
        whole = self._usages[row.node.id]
        return whole if len(whole) == len(row.states) else tuple([whole[at] for at in row.positions])

    def suspects(self, row: NodeRow) -> dict[int, int]:
        """By position, the incident in which the GPU is the suspect."""
        found = self._suspects.get(row.node.id)
        return {at: found[at] for at in row.positions if at in found} if found else {}

    def count_suspects(self, rows: list[NodeRow]) -> int:
        return sum([len(self.suspects(row)) for row in rows if row.node.id in self._suspects])

    def count(self, rows: list[NodeRow]) -> dict[Usage, int]:
        counts = Counter[Usage]()
        for usages, alike in Counter(map(self.of, rows)).items():
            for usage in usages:
                counts[usage] += alike
        return {usage: counts[usage] for usage in get_args(Usage) if counts[usage]}

    def _of_node(self, row: NodeRow, healths: GpuHealths) -> tuple[Usage, ...]:
        digest, statuses = row.digest, None
        if digest and not self._named.keys().isdisjoint(digest.job_names):
            # The nodes of a large job share their digest. Processes in no job are told apart by their node.
            statuses = None if digest.has_lone else self._statuses.get(id(digest))
            if statuses is None:
                statuses = self._statuses[id(digest)] = tuple(map(_worst, self._jobs_on(row)))
        return _usages(row.states, digest and digest.in_use, statuses, healths.critical(row))

    def _jobs_on(self, row: NodeRow) -> _OnGpus:
        digest, stored = row.digest, row.stored
        if digest is None or stored is None:
            return ()
        found = {
            keys: tuple(
                job for key in keys for job in self._named.get(key.name, ()) if is_job(key, stored, job)
            )
            for keys in set(digest.jobs)
        }
        return tuple([found[keys] for keys in digest.jobs])

    def _blamed(self, row: NodeRow, blaming: list[Row]) -> dict[int, int]:
        """An incident that names a node and no GPU means its job's GPUs there."""
        found: dict[int, int] = {}
        for each in blaming:
            if each.gpu:
                places = [at for at, identity in enumerate(row.node.identities) if identity == each.gpu]
            else:
                on_gpus = enumerate(self._jobs_on(row))
                places = [at for at, on_gpu in on_gpus if any(job.id == each.job_id for job in on_gpu)]
            found |= dict.fromkeys(places, each.id)
        return found


def _worst(on_gpu: tuple[Row, ...]) -> str | None:
    return max((job.status for job in on_gpu), key=lambda status: status == "hung", default=None)


@functools.lru_cache(maxsize=4096)
def _usages(
    states: tuple[str, ...],
    in_use: tuple[bool, ...] | None,
    statuses: tuple[str | None, ...] | None,
    critical: tuple[bool, ...] | None,
) -> tuple[Usage, ...]:
    unknown = (None,) * len(states)
    return tuple(map(_usage, states, in_use or unknown, statuses or unknown, critical or unknown))


def _usage(state: str, in_use: bool | None, job_status: str | None, is_critical: bool | None) -> Usage:
    if job_status == "hung":
        return "hung"
    if state in ("working", "kernels-end"):
        return "working"
    if state in ("lost", "unresponsive", "silent"):
        return "unavailable"
    if job_status == "held-idle":
        return "held-idle"
    if state == "stalled" or (in_use and state != "unknown"):
        return "paused"
    if is_critical:
        return "unavailable"
    return "unknown" if state == "unknown" or in_use is None else "free"


def usages_on(context: Context, scope: Scope, names: set[str]) -> dict[str, dict[str, GpuUsage]]:
    """By node and PCI address, as the map shows them. A node that is still to be read has none."""
    rows = snapshot(context, scope, names).nodes
    usages = GpuUsages(context, scope, rows, GpuHealths(context, rows))
    found: dict[str, dict[str, GpuUsage]] = {name: {} for name in names}
    for row in rows:
        for at, usage in enumerate(usages.of(row)):
            found[row.node.name][row.node.addresses[at]] = GpuUsage(usage, usages.suspects(row).get(at))
    return found

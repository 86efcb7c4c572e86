"""Says who should hear of an incident, and knows who has."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, exists, select

from wavewatch.app.core.chunks import in_chunks
from wavewatch.app.core.schema import Row
from wavewatch.app.core.settings import Settings
from wavewatch.app.delivery import matching
from wavewatch.app.delivery.causes import CauseTree
from wavewatch.app.delivery.channels import all_channels
from wavewatch.app.delivery.matching import Case, JobOwner, Recipient
from wavewatch.app.delivery.tables import deliveries, recipients
from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.app.incidents.tables import IS_HANG, incidents
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.app.nodes.tables import nodes

_KEYS_AT_ONCE = 5000
_FAILED_ATTEMPTS = 7  # in about a minute. After so many, an owner counts as not told


class Told(NamedTuple):
    as_owner: bool
    under: int  # the incident that the message was about


class Router:
    """For one transaction, or one read."""

    def __init__(self, settings: Settings, db: Connection, only: Collection[int] | None = None) -> None:
        """It knows who has heard of every open incident, or of `only` these."""
        self._db, self.channels = db, all_channels(settings, db)
        self.routes = [each.route for each in self.channels.values()]
        self.has_owners = any(each.is_for_owners for each in self.routes)
        self._labels: dict[int, list[Mapping[str, str]]] = {}
        self.told: dict[int, dict[Recipient, Told]] = defaultdict(dict)
        wanted = incidents.c.resolved_at.is_(None) if only is None else incidents.c.id.in_(only)
        for row in db.execute(select(recipients).join(incidents).where(wanted)):
            if row.channel in self.channels:
                self.told[row.incident_id][Recipient(row.channel, row.address)] = Told(
                    row.as_owner, row.told_under
                )

    def operators(self, tree: CauseTree, incident: IncidentRecord) -> list[Recipient]:
        """Those who get it whole. The fallbacks are among them if nobody else takes it."""
        found = matching.operators(self.routes, self._case(tree, incident))
        spare = matching.fallbacks(self.routes)
        return spare if spare and not found and not self._is_taken(tree, incident) else found

    def owners(self, tree: CauseTree, incident: IncidentRecord) -> list[Recipient]:
        """Those who hear of it as its job's owner."""
        if not self.has_owners or incident.job_id is None:
            return []
        found = matching.owners(self.routes, self._case(tree, incident))
        # Alertmanager's channels share one alert, and a node's can name other jobs.
        return [
            to for to in found if incident.kind == "job" or self.channels[to.channel].kind != "alertmanager"
        ]

    def for_each_job(self, faults: Sequence[IncidentRecord]) -> Iterator[IncidentRecord]:
        """A fault once for each job that it hits and that has no incident, as if it named that job."""
        c, found = incidents.c, dict[int, Row]()
        began = min((each.opened_at for each in faults), default=0)
        hangs = exists().where(
            *(c.job_id == jobs.c.id, IS_HANG, c.folded_into.is_not(None) | c.paged_at.is_not(None)),
            c.resolved_at.is_(None) | (c.resolved_at >= began),
        )
        query = select(jobs.c.id.label("job_id"), jobs.c.name.label("job_name"), *jobs.c[JobOwner._fields])
        for some in in_chunks({job for each in faults for job in each.alerting.affected}, _KEYS_AT_ONCE):
            found |= {row.job_id: row for row in self._db.execute(query.where(jobs.c.id.in_(some), ~hangs))}
        for each in faults:
            yield from (
                each._replace(**found[key]._asdict()) for key in each.alerting.affected if key in found
            )

    def goes_nowhere(self, tree: CauseTree) -> bool:
        lead = tree.paged[0] if tree.paged else tree.root
        return not (self.operators(tree, lead) or self._is_taken(tree, lead))

    def told_operators(self, tree: CauseTree) -> set[Recipient]:
        heard = (self.told.get(each, {}) for each in tree.by_id)
        return {to for each in heard for to, told in each.items() if not told.as_owner}

    def _is_taken(self, tree: CauseTree, incident: IncidentRecord) -> bool:
        """By an operator who has heard already, or by the owner of each of its jobs."""
        if self.told_operators(tree):
            return True
        parts = tree.parts(incident)
        if not (self.has_owners and matching.owner_is_enough(tree.domains(incident))):
            return False
        if len({each.user for each in parts}) > 1:  # what many users have at once is no bug of theirs
            return False
        return all(each.kind == "job" and self._reaches_owner(tree, each) for each in parts)

    def _reaches_owner(self, tree: CauseTree, job: IncidentRecord) -> bool:
        told, c = self.told.get(job.id, {}), deliveries.c
        found = {*self.owners(tree, job), *told}
        if told:
            about = c.incident_id.in_({each.under for each in told.values()})
            stuck = (c.state == "failed") | ((c.state == "waiting") & (c.attempts >= _FAILED_ATTEMPTS))
            failed = select(c.channel, c.recipient).where(about, stuck)
            found -= {Recipient(*row) for row in self._db.execute(failed)}
        return bool(found)

    def _case(self, tree: CauseTree, incident: IncidentRecord) -> Case:
        if incident.id not in self._labels and any(each.match.labels for each in self.routes):
            self._labels[incident.id] = self._labels_of(tree.parts(incident))
        return Case(
            tree.domains(incident),
            incident.alerting.severity if incident.paged_at is None else incident.severity,
            self._labels.get(incident.id, ()),
            JobOwner(incident.user, incident.account, incident.namespace),
        )

    def _labels_of(self, parts: Iterable[IncidentRecord]) -> list[Mapping[str, str]]:
        """Of the suspect's node, or else of all the job's nodes."""
        found = set[bytes | None]()
        labels = select(nodes.c.labels).distinct()
        for names in in_chunks({each.node for each in parts if each.node}, _KEYS_AT_ONCE):
            found.update(self._db.scalars(labels.where(nodes.c.name.in_(names))))
        for job in (each for each in parts if each.job_id and not each.node):
            this_run = ranks.c.ended_at.is_(None) | (ranks.c.ended_at >= job.since)
            found.update(self._db.scalars(labels.join(ranks).where(ranks.c.job_id == job.job_id, this_run)))
        return [msgspec.json.decode(each) for each in found if each]

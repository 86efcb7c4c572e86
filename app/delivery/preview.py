"""Where an incident goes, where a made-up one would, and what would go nowhere. It sends nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from sqlalchemy import Connection, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.delivery import matching
from wavewatch.app.delivery.causes import tree_around, trees_of
from wavewatch.app.delivery.channels import all_channels
from wavewatch.app.delivery.matching import AlertSeverity, Case, JobOwner, Recipient, Route
from wavewatch.app.delivery.routing import Router
from wavewatch.app.delivery.schemas import Destination, Routing, RoutingGap, RoutingGaps, Trial
from wavewatch.app.incidents.records import find_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.nodes.service import labels_of
from wavewatch.app.nodes.tables import nodes
from wavewatch.app.rules.forms import parse_labels
from wavewatch.model.causes import Domain

_MOST_GAPS = 50
_ANYBODY = JobOwner("anybody", "anybody", "anybody")


def routing_of(context: Context, incident_id: int) -> Routing:
    """With the incident of its cause, and with the owners of the jobs that are folded into it."""
    with context.database.read() as db:
        if db.scalar(select(incidents.c.id).where(incidents.c.id == incident_id)) is None:
            raise NotFound(f"there is no incident {incident_id}")
        tree = tree_around(db, incident_id)
        incident, is_open = tree.by_id.get(incident_id, tree.root), tree.root.resolved_at is None
        router = Router(context.settings, db, None if is_open else [incident_id])
        jobs = [incident] if incident.kind == "job" else [*tree.jobs, *router.for_each_job(tree.faults)]
        found: dict[Recipient, Destination] = {}
        own = {each.id for each in (*jobs, incident)}
        for each in (*tree.paged, *jobs, incident):
            for to, told in router.told[each.id].items():
                if each.id in own or not told.as_owner:
                    found.setdefault(to, _destination(to, told.as_owner, told.under, True))
        if is_open:
            lead = tree.paged[0] if tree.paged else tree.root
            for to in router.operators(tree, lead):
                found.setdefault(to, _destination(to, False, lead.id))
            for job in (each for each in jobs if each.verdict != "slow"):
                for to in router.owners(tree, job):
                    found.setdefault(to, _destination(to, True, job.id))
        nowhere = is_open and router.goes_nowhere(tree)
    return Routing(destinations=tuple(found[to] for to in sorted(found)), nowhere=nowhere)


def try_case(context: Context, trial: Trial) -> Routing:
    with context.database.read() as db:
        routes = [each.route for each in all_channels(context.settings, db).values()]
        labels: Mapping[str, str] = {}
        if trial.node:
            row = db.execute(select(nodes.c.labels).where(nodes.c.name == trial.node)).first()
            if row is None:
                raise NotFound("there is no node of that name", field="node")
            labels = labels_of(row.labels)
    labels = {**labels, **parse_labels(trial.labels or "")}
    owner = JobOwner(trial.user, trial.account, trial.namespace)
    return _route(routes, Case(frozenset([trial.domain]), trial.severity, [labels], owner))


def unrouted(context: Context) -> list[int]:
    """The open incidents that have alerted, and that no channel takes."""
    with context.database.read() as db:
        router = Router(context.settings, db)
        if any(each.takes_everything for each in router.routes):
            return []
        trees = trees_of(find_incidents(db, incidents.c.resolved_at.is_(None)))
        return [tree.paged[0].id for tree in trees if tree.paged and router.goes_nowhere(tree)]


def coverage(context: Context) -> RoutingGaps:
    with context.database.read() as db:
        routes = [each.route for each in all_channels(context.settings, db).values()]
        gaps = list(_gaps(routes, _kinds_of_node(db, routes)))
    return RoutingGaps(unrouted=tuple(unrouted(context)), gaps=tuple(gaps[:_MOST_GAPS]))


def _route(routes: Sequence[Route], case: Case) -> Routing:
    operators, owners = matching.operators(routes, case), matching.owners(routes, case)
    by_owner = owners and matching.owner_is_enough(case.domains)
    operators = operators or ([] if by_owner else matching.fallbacks(routes))
    found = [_destination(to, to in owners) for to in sorted((*operators, *owners))]
    return Routing(destinations=tuple(found), nowhere=not (operators or by_owner))


def _destination(to: Recipient, as_owner: bool, about: int | None = None, told: bool = False) -> Destination:
    return Destination(
        channel=to.channel, address=to.address or None, as_owner=as_owner, incident_id=about, told=told
    )


def _kinds_of_node(db: Connection, routes: Sequence[Route]) -> list[dict[str, str]]:
    """The fleet's nodes, as far as the channels tell them apart."""
    names = sorted({name for each in routes for name in each.match.labels})
    stored = (
        db.scalars(select(nodes.c.labels).distinct().where(nodes.c.retired_at.is_(None))) if names else ()
    )
    every = map(labels_of, stored)
    kinds = {tuple((name, labels[name]) for name in names if name in labels) for labels in every}
    return [dict(each) for each in sorted(kinds)] or [{}]


def _gaps(routes: Sequence[Route], kinds: list[dict[str, str]]) -> Iterator[RoutingGap]:
    for domain in get_args(Domain):
        found: dict[tuple[tuple[int, ...], bool], list[AlertSeverity]] = defaultdict(list)
        for severity in get_args(AlertSeverity):
            lost: dict[bool, list[int]] = defaultdict(list)
            for number, labels in enumerate(kinds):
                case = Case(frozenset([domain]), severity, [labels])
                if _route(routes, case).nowhere:
                    named = matching.owner_is_enough(case.domains) and any(
                        not _route(routes, case._replace(owner=owner)).nowhere for owner in _owners(routes)
                    )
                    lost[named].append(number)
            for named, numbers in lost.items():
                found[tuple(numbers), named].append(severity)
        for (some, named), severities in found.items():
            where = () if len(some) == len(kinds) else tuple(kinds[each] for each in some)
            yield RoutingGap(domain=domain, severity=tuple(severities), labels=where, some_owners=named)


def _owners(routes: Sequence[Route]) -> Iterator[JobOwner]:
    """One whom each channel for owners would take."""
    for route in (each for each in routes if each.is_for_owners):
        kind, _, name = next(iter(route.match.owner), "user:anybody").partition(":")
        yield _ANYBODY._replace(**{kind: name})

"""Tells each recipient of a cause once, and tells whoever has heard of it of its end."""

import logging
from collections.abc import Iterable
from typing import Literal

from sqlalchemy import Connection, delete, select

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import upsert
from wavewatch.app.delivery import owner_messages
from wavewatch.app.delivery.causes import CauseTree, tree_around
from wavewatch.app.delivery.channels import all_channels
from wavewatch.app.delivery.matching import Recipient, owner_is_enough
from wavewatch.app.delivery.news import News, for_owners, untold
from wavewatch.app.delivery.outbox import queue
from wavewatch.app.delivery.owner_messages import load_incident
from wavewatch.app.delivery.routing import Router, Told
from wavewatch.app.delivery.senders import alertmanager
from wavewatch.app.delivery.tables import deliveries, recipients
from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.app.incidents.schemas import Incident
from wavewatch.app.incidents.tables import incidents

log = logging.getLogger(__name__)


def announce(
    context: Context, db: Connection, status: Literal["firing", "resolved"], incident: Incident
) -> None:
    """Of an incident that alerts, or that has."""
    log.info("Incident %d is %s: %r", incident.id, status, incident.summary)
    alertmanager.remember(db, context.now(), status == "firing", incident)
    if status == "resolved":
        announce_end(context, db, incident)
        return
    tree = tree_around(db, incident.id)
    router = Router(context.settings, db, only=list(tree.by_id))
    record, before = tree.by_id[incident.id], dict(router.told[incident.id])
    as_owner = dict.fromkeys(router.operators(tree, record), False)
    if incident.kind == "job":
        as_owner |= dict.fromkeys(router.owners(tree, record), True)
    # Whoever has heard of it hears that it is worse, but an owner only of a job.
    as_owner |= {
        to: told.as_owner for to, told in before.items() if incident.kind == "job" or not told.as_owner
    }
    is_first = incident.alert_count == 1 and incident.escalated_at is None
    for to in sorted(as_owner):
        told = Told(as_owner[to], incident.id)
        if not (is_first and told.as_owner and before.get(to) == told):  # they heard while it was folded
            _tell(context, db, router, tree, News(to, told, [record]), incident)
        if before.get(to, told).under != incident.id:
            _end_for_owner(context, db, to, before[to].under)
    for news in list(for_owners(router, tree, context.now)):
        _tell(context, db, router, tree, news)
    if router.routes and router.goes_nowhere(tree):
        log.warning("Incident %d alerts, and no channel takes it.", incident.id)


def announce_end(context: Context, db: Connection, incident: Incident) -> None:
    router = Router(context.settings, db, only=[incident.id])
    heard = router.told[incident.id]
    if incident.paged_at is not None:  # an option's channel may have heard before recipients were recorded
        everything = (Recipient(each.channel) for each in router.routes if each.takes_everything)
        heard = dict.fromkeys(everything, Told(False, incident.id)) | heard
    for to, told in sorted(heard.items()):
        if told.as_owner:
            _end_for_owner(context, db, to, told.under)
        else:
            queue(context, db, to, "resolved", incident)


def tell_untold(context: Context, db: Connection, open_incidents: Iterable[IncidentRecord]) -> None:
    router = Router(context.settings, db)
    for tree, news in untold(router, open_incidents, context.now):
        _tell(context, db, router, tree, news)


def resend_alerts(context: Context, _key: str) -> float:
    now, c = context.now(), deliveries.c
    with context.database.read() as db:
        managers = [
            each for each in all_channels(context.settings, db).values() if each.kind == "alertmanager"
        ]
        names = [each.name for each in managers if alertmanager.current_alerts(db, now, each)]
    for name in names:
        resends = (c.channel == name, c.status == "resend")
        with context.database.write() as db:
            if not db.scalar(select(c.id).where(*resends, c.state == "waiting").limit(1)):
                db.execute(delete(deliveries).where(*resends))  # the log keeps only the latest
                queue(context, db, Recipient(name), "resend", None)
    return now + alertmanager.RESEND_S


def _tell(
    context: Context,
    db: Connection,
    router: Router,
    tree: CauseTree,
    news: News,
    loaded: Incident | None = None,
) -> None:
    to, told, about = news
    for each in about:
        key = {"incident_id": each.id, "channel": to.channel, "address": to.address}
        values = {"as_owner": told.as_owner, "told_under": told.under}
        row = upsert(db, recipients).values(**key, **values)
        db.execute(row.on_conflict_do_update(index_elements=list(key), set_=values))
        router.told[each.id][to] = told
    if told.under != about[0].id:
        return
    incident = loaded or load_incident(db, context.now(), told.under)
    if told.as_owner:
        clusters_fault = not owner_is_enough(tree.domains(about[0]))
        incident = owner_messages.beginning(incident, about, clusters_fault)
        if incident.paged_at is None and router.channels[to.channel].kind == "alertmanager":
            alertmanager.remember(db, context.now(), True, incident)
    queue(context, db, to, "firing", incident)


def _end_for_owner(context: Context, db: Connection, to: Recipient, under: int) -> None:
    """Once all the jobs that one message stood for are over."""
    r, c = recipients.c, incidents.c
    same = (r.channel == to.channel, r.address == to.address, r.told_under == under)
    jobs = db.execute(
        select(c.id, c.job_name, c.resolved_at).join(recipients).where(*same).order_by(c.id)
    ).all()
    if any(each.id == under for each in jobs) and all(each.resolved_at is not None for each in jobs):
        others = [each.job_name for each in jobs if each.id != under]
        incident = owner_messages.end(db, load_incident(db, context.now(), under), others)
        queue(context, db, to, "resolved", incident)

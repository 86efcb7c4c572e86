"""Ends the wait for a node that will not come back. Its history stays, and it returns if it sends again."""

from sqlalchemy import Connection, select, update

from wavewatch.app.access import audit
from wavewatch.app.core.context import Context
from wavewatch.app.incidents.records import tracked
from wavewatch.app.jobs.last_readings import keep_last_readings
from wavewatch.app.jobs.membership import end_ranks
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.judging.node_view import GatheredNode, scope_of
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.tables import gpus, nodes
from wavewatch.app.rules.rule_set import RuleSet
from wavewatch.diagnosis.endings import Ending


def is_due(node: GatheredNode, rules: RuleSet) -> bool:
    """A node in maintenance is expected back. After an outage of the server, each gets time to return."""
    view, timings = node.view, node.view.timings
    if view.silent_s < timings.retire_after_s or view.listened_s < min(
        timings.retire_after_s, timings.page_after_s
    ):
        return False
    return not any(each.kind == "maintenance" and each.match.node == view.name for each in rules.silences)


def retire(context: Context, db: Connection, actor: str, node_id: int) -> None:
    now, c, reconciler = context.now(), nodes.c, Reconciler(context, db)
    # With no boot on record, the server asks for an inventory, which brings the GPUs back.
    change = update(nodes).where(c.id == node_id, c.retired_at.is_(None)).values(retired_at=now, boot=None)
    if db.execute(change).rowcount:
        name = db.execute(select(c.name).where(c.id == node_id)).scalar_one()
        audit.note(db, now, actor, "node.retired", name)
    db.execute(update(gpus).where(gpus.c.node_id == node_id).values(present=False, expected=False))
    running = select(ranks).where(ranks.c.node_id == node_id, ranks.c.ended_at.is_(None))
    ended = db.execute(running).all()
    end_ranks(db, ended, {node_id: now})
    if ended and (last := latest_pulses(context).get(node_id)):
        keep_last_readings(db, ended, {node_id: last}, {node_id: "silent"})
    for incident in tracked(db, scope_of(node_id)):
        reconciler.not_found(incident, Ending("retired"))


def bring_back(context: Context) -> set[int]:
    """Those that send again. Gives the nodes that stay retired."""
    latest, now = latest_pulses(context), context.now()
    with context.database.read() as db:
        retired = set(db.scalars(select(nodes.c.id).where(nodes.c.retired_at >= 0)))
    if back := {key for key in retired if (pulse := latest.get(key)) and not pulse.is_stale(now)}:
        with context.database.write() as db:
            db.execute(update(nodes).where(nodes.c.id.in_(back)).values(retired_at=None))
    return retired - back

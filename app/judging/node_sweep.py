"""Finds the nodes in trouble, and judges those of them on which something has changed."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, Double, bindparam, exists, func, select, update

from wavewatch.app.core.chunks import in_chunks
from wavewatch.app.core.context import Context
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.app.judging import retirement
from wavewatch.app.judging.clock_steps import follow_clock
from wavewatch.app.judging.nodes import NODES_AT_ONCE, current_rules, judge
from wavewatch.app.judging.triggers import JUDGE_JOB, jobs_to_judge
from wavewatch.app.nodes.health_tables import node_faults
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.app.nodes.tables import REFUSAL_LIFE_S, events, nodes
from wavewatch.app.rules.rule_set import RuleSet
from wavewatch.app.work.queue import ensure
from wavewatch.diagnosis.detection import node_detectors
from wavewatch.model.events import EVENT_LIFE_S

_TROUBLED_EVERY_S, _ALL_EVERY_S = 5, 30
_REST_PER_BUSY_S = 2  # so that a fleet in trouble takes a third of a core at most
_KEYS_AT_ONCE = 1000
_i, _e = incidents.c, events.c
_TRACKED, _ACTIVE = _i.open_scope >= "", _e.active_since >= 0
_REFUSED = nodes.c.refused_at > bindparam("refused_after", type_=Double[float]())
_ANY = select(
    exists(node_faults.select()) | exists().where(_TRACKED),
    exists().where(_ACTIVE),
    exists().where(_REFUSED),
    exists().where(nodes.c.retired_at >= 0),
)
_INCIDENTS = select(_i.open_scope, _i.id, _i.updated_at, _i.folded_into, _i.alerting).where(_TRACKED)
# + 0: or SQLite reads all events, in the order of their nodes
_EVENTS = select(func.min(_e.node_id), func.count(), func.max(_e.id)).where(_ACTIVE)
_EVENTS = _EVENTS.group_by(_e.node_id + 0)
_FAMILIES = select(jobs.c.family).join_from(ranks, jobs).distinct()
_FAMILIES = _FAMILIES.where(ranks.c.ended_at.is_(None), ranks.c.node_id.in_(bindparam("nodes")))


class _Judged(NamedTuple):
    inputs: object
    until: float


class _LastSweep:
    """Of this process. It holds only the nodes in trouble."""

    def __init__(self, _context: Context) -> None:
        self.under: object = None
        self.judged: dict[int, _Judged] = {}


def judge_troubled(context: Context, _key: str) -> float:
    """Also starts the judging of jobs whose rules have lower thresholds: ingest never reads the rules."""
    began, rules, last = time.monotonic(), current_rules(context), context.instance(_LastSweep)
    follow_clock(context)
    latest, now = latest_pulses(context).everything(), context.now()
    with context.database.read() as db:
        after = {"refused_after": now - REFUSAL_LIFE_S}
        any_incident, any_event, any_refusal, any_retired = db.execute(_ANY, after).one()
    if any_event:
        _expire_events(context)
    retired = retirement.bring_back(context) if any_retired else set()
    odd = {key: p for key, p in latest.items() if p.needs_check or p.other or p.is_stale(now)}
    overdue, listened_s = {key for key, pulse in odd.items() if pulse.is_stale(now)}, context.listened_s()
    # After a start or an overload all are overdue, and to judge them would hold their pulses up.
    silent = {key for key in overdue if listened_s > odd[key].stale_after_s()}
    shared = {key for key, pulse in odd.items() if pulse.shares_name()} - overdue
    with context.database.read() as db:
        stored = _stored_trouble(db) if any_incident or any_event else {}
        shared.update(db.scalars(select(nodes.c.id).where(_REFUSED), after) if any_refusal else ())
    triggered = {key for key, pulse in odd.items() if pulse.needs_check} - overdue
    troubled = {*triggered, *(silent - retired), *stored, *shared}
    inputs = {
        key: (stored.get(key), key in silent, key in shared, _signs(latest.get(key))) for key in troubled
    }
    under = rules, context.now.stepped_s, context.listening_since
    before = last.judged if under == last.under else {}
    judged = {
        key: each for key, each in before.items() if each.inputs == inputs.get(key) and now < each.until
    }
    changed = sorted((troubled - judged.keys()) | shared)
    _start_jobs(context, rules, latest, [key for key in changed if key in silent])
    for some in in_chunks(changed, NODES_AT_ONCE):
        judged |= {key: _Judged(inputs[key], at) for key, at in judge(context, some, rules).items()}
    last.under, last.judged = under, judged
    return context.now() + max(_TROUBLED_EVERY_S, _REST_PER_BUSY_S * (time.monotonic() - began))


def judge_all(context: Context, _key: str) -> float:
    """For the checks that only a rule turns on."""
    began, rules = time.monotonic(), current_rules(context)
    settings = {each.enabled_by for each in node_detectors().values()}
    if any(rule.effects.keys() & settings for rule in rules.rules):
        latest, now = latest_pulses(context).everything(), context.now()
        for some in in_chunks(sorted(key for key in latest if not latest[key].is_stale(now)), NODES_AT_ONCE):
            judge(context, some, rules)
    return context.now() + max(_ALL_EVERY_S, _REST_PER_BUSY_S * (time.monotonic() - began))


def _signs(pulse: StoredPulse | None) -> object:
    """What a node's checks see of a pulse, apart from its gauges."""
    return pulse and (pulse.processes, pulse.cards, pulse.states, pulse.needs_check, pulse.health)


def _stored_trouble(db: Connection) -> dict[int, set[object]]:
    """By node: enough of its incidents, active events and faults to tell when one changes."""
    found = defaultdict[int, set[object]](set)
    for row in db.execute(_INCIDENTS).all():
        if row[0].startswith("node:"):
            found[int(row[0].removeprefix("node:"))].add(row[1:])
    for row in (*db.execute(_EVENTS), *db.execute(select(node_faults.c.node_id))):
        found[row[0]].add(row[1:])
    return found


def _start_jobs(
    context: Context, rules: RuleSet, latest: Mapping[int, StoredPulse], silent: list[int]
) -> None:
    now, lowest, families = context.now(), rules.lowest_thresholds(), set[str]()
    services_too = any(rule.profile == "batch" for rule in rules.rules)
    if lowest != rules.defaults or services_too:
        fresh = (pulse for pulse in latest.values() if pulse.still and not pulse.is_stale(now))
        families.update(*(jobs_to_judge(pulse, lowest, services_too) for pulse in fresh))
    for some in in_chunks(silent, _KEYS_AT_ONCE):  # their jobs may have gone on without them
        with context.database.read() as db:
            families.update(db.scalars(_FAMILIES, {"nodes": some}))
    if families:
        with context.database.write() as db:
            ensure(db, JUDGE_JOB, families, now)


def _expire_events(context: Context) -> None:
    """An event lasts its whole life on a running server with a steady clock, so none expires unseen."""
    steady_s = min(context.listened_s(), context.now.since_step_s())
    for severity, life_s in EVENT_LIFE_S.items():
        old = (_e.active_since <= context.now() - life_s, _e.severity == severity)
        with context.database.read() as db:
            expired = steady_s >= life_s and db.scalar(select(_e.id).where(*old).limit(1))
        if expired:
            with context.database.write() as db:
                db.execute(update(events).where(*old).values(active_since=None))

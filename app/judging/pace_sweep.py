"""Every 20 s, reads the pace of all running jobs from the latest pulses' summaries, and books their time.

It decodes no pulse and looks at no rank. Only a job whose pace has dropped is then judged.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, bindparam, select, update

from wavewatch.app.core.chunks import in_chunks
from wavewatch.app.core.context import Context
from wavewatch.app.core.precedence import give_way
from wavewatch.app.core.schema import Row, upsert
from wavewatch.app.incidents.records import IncidentRecord, find_incidents
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.membership import family_of
from wavewatch.app.jobs.tables import TIME_KINDS, job_times, jobs, ranks
from wavewatch.app.jobs.times import RunState, monday_of
from wavewatch.app.judging.job_steps import NodeShare, Values, carried_over, closed, stepped
from wavewatch.app.judging.triggers import JUDGE_SLOW_JOB
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.work.queue import ensure, schedule

EVERY_S = 20
_AT_ONCE = 500  # pulses wait behind each transaction
_RUNNING = select(jobs.c.id, jobs.c.key, jobs.c.family, jobs.c.name, jobs.c.user, jobs.c.origin)
_RUNNING = _RUNNING.add_columns(jobs.c.account, jobs.c.namespace, jobs.c.started_at).where(
    jobs.c.ended_at.is_(None)
)
_CURRENT = select(job_times).where(job_times.c.running)
_CHANGE = update(job_times).where(job_times.c.id == bindparam("row_id"))


def sweep(context: Context, _key: str) -> float:
    now, c = context.now(), incidents.c
    with context.database.read() as db:
        running, rows = db.execute(_RUNNING).all(), {row.job_key: row for row in db.execute(_CURRENT)}
        if not running and not rows:
            return now + EVERY_S
        shares, open_ = _shares(context, db, running), defaultdict[int | None, list[IncidentRecord]](list)
        for each in find_incidents(db, c.kind == "job", c.resolved_at.is_(None)):
            open_[each.job_id].append(each)
    week, ended, new, changes = monday_of(now), [], [], []
    low, turned = list[str](), list[str]()
    for job in running:
        give_way()
        row = rows.pop(job.key, None)
        if row is None or row.week < week:
            ended += [closed(row, run_ends=False)] if row else []
            new.append(_first_row(job, row, week, now))
        else:
            values, before, after = stepped(context, job, row, shares[job.id], open_[job.id])
            changes.append(values)
            low += [str(job.id)] * (after.state in ("dropped", "slow"))
            turned += [str(job.id)] * (before.slow != after.slow)
    ended += [closed(row, run_ends=True) for row in rows.values()]
    for batch in (*in_chunks(ended, _AT_ONCE), *in_chunks(changes, _AT_ONCE)):
        with context.database.write() as db:
            db.execute(_CHANGE, batch)
    for batch in in_chunks(new, _AT_ONCE):
        with context.database.write() as db:
            add = upsert(db, job_times)  # a job can run again under its id
            again = {name: add.excluded[name] for name in ("running", "state", "account")}
            db.execute(add.on_conflict_do_update(index_elements=["job_key", "week"], set_=again), batch)
    if low or turned:
        with context.database.write() as db:
            ensure(db, JUDGE_SLOW_JOB, low, now)
            for key in turned:
                schedule(db, JUDGE_SLOW_JOB, key, now)
    return now + EVERY_S


def _first_row(job: Row, last_week: Row | None, week: int, now: float) -> Values:
    state = (
        carried_over(last_week) if last_week else RunState(job.started_at, max(job.started_at, now - EVERY_S))
    )
    names = {"job_key": job.key, "week": week, "name": job.name, "user": job.user, "origin": job.origin}
    names |= {"account": job.account, "namespace": job.namespace}
    return names | dict.fromkeys(TIME_KINDS, 0.0) | {"running": True, "state": msgspec.msgpack.encode(state)}


def _shares(context: Context, db: Connection, running: Sequence[Row]) -> dict[int, list[NodeShare]]:
    by_family, now = defaultdict[str, list[int]](list), context.now()
    for job in running:
        by_family[job.family].append(job.id)
    # Several users' jobs can have one name. Their ranks' nodes tell them apart.
    namesakes = [job_id for ids in by_family.values() if ids[1:] for job_id in ids][:10_000]
    query = select(ranks.c.job_id, ranks.c.node_id).where(ranks.c.ended_at.is_(None)).distinct()
    on_node = set(map(tuple, db.execute(query.where(ranks.c.job_id.in_(namesakes))))) if namesakes else set()
    shares = defaultdict[int, list[NodeShare]](list)
    for node_id, latest in latest_pulses(context).everything().items():
        give_way()
        for pulse in latest.by_boot().values() if latest.other else (latest,):
            for share in pulse.shares:
                ids = by_family.get(family_of(pulse.origin, share.job), [])
                ids = [job_id for job_id in ids if (job_id, node_id) in on_node] if ids[1:] else ids
                if len(ids) == 1:
                    shares[ids[0]].append(NodeShare(share, pulse.at, pulse.is_stale(now)))
    return shares

"""Keeps track of which process belongs to which job."""

import functools
import hashlib

import msgspec
from sqlalchemy import Connection, Double, Executable, bindparam, case, exists, null, select, update

from wavewatch.app.core.schema import Id, upsert_in
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.model.messages import PulseMessage
from wavewatch.model.processes import Process

_IDS, _AT = bindparam("ids", type_=Id, expanding=True), bindparam("at", type_=Double[float]())
_LIVE = ranks.c.ended_at.is_(None)
_LIVE_RANKS = (
    select(ranks.c.id, ranks.c.job_id, jobs.c.key, ranks.c.process_key)
    .join_from(ranks, jobs)
    .where(ranks.c.node_id == bindparam("node"), _LIVE)
)
_END_RANKS = update(ranks).where(ranks.c.id.in_(_IDS)).values(ended_at=_AT)
_END_JOBS = (
    update(jobs)
    .where(jobs.c.id.in_(_IDS), ~exists().where(ranks.c.job_id == jobs.c.id, _LIVE))
    .values(ended_at=_AT)
)


def process_key(boot: str, process: Process) -> str:
    return f"{boot}/{process.key}"


def job_key(node_id: int, message: PulseMessage, process: Process) -> str:
    """A process in no job is a job of its own. Simulated ranks never join a real job."""
    return key_of_job(message.origin, process.job or f"{node_id}/{process_key(message.boot, process)}")


def key_of_job(origin: str, identity: str) -> str:
    return hashlib.sha256(f"{origin}/{identity}".encode()).hexdigest()[:32]


def update_membership(db: Connection, node_id: int, message: PulseMessage, at: float) -> None:
    """A large job starts on all its nodes at once while pulses wait, so no statement is built here."""
    present = {
        (job_key(node_id, message, p), process_key(message.boot, p)): p for p in message.pulse.processes
    }
    known = {(row.key, row.process_key): row for row in db.execute(_LIVE_RANKS, {"node": node_id})}
    if gone := [row for keys, row in known.items() if keys not in present]:
        db.execute(_END_RANKS, {"ids": [row.id for row in gone], "at": at})
        end_jobs_without_ranks(db, {row.job_id for row in gone}, at)
    job_ids: dict[str, int] = {}
    started = []
    for key, own_key in sorted(present.keys() - known.keys()):
        process = present[key, own_key]
        if key not in job_ids:
            job = _job_facts(process) | {"key": key, "origin": message.origin, "started_at": at}
            job_ids[key] = db.execute(_start_job(db.dialect.name), job).scalar_one()
        own = {"process_key": own_key, "rank": process.rank, "process": msgspec.json.encode(process)}
        started.append(own | {"job_id": job_ids[key], "node_id": node_id, "started_at": at})
    if started:
        db.execute(_start_rank(db.dialect.name), started)


def end_jobs_without_ranks(db: Connection, job_ids: set[int], at: float) -> None:
    db.execute(_END_JOBS, {"ids": list(job_ids), "at": at})


def _job_facts(process: Process) -> dict[str, object]:
    lone = f"{process.program or 'pid'} {process.pid}" if process.job is None else None
    name = (lone or process.job_name or process.job or "")[:200]
    return {"name": name, "user": process.user, "workload": process.workload}


@functools.cache
def _start_job(dialect: str) -> Executable:
    new = upsert_in(dialect, jobs)
    facts = {name: new.excluded[name] for name in ("name", "user", "workload")}
    since = case((jobs.c.ended_at.is_(None), jobs.c.started_at), else_=new.excluded.started_at)  # a rerun's
    changes = facts | {"started_at": since, "ended_at": null()}
    return new.on_conflict_do_update(index_elements=["key"], set_=changes).returning(jobs.c.id)


@functools.cache
def _start_rank(dialect: str) -> Executable:
    unique = ["job_id", "node_id", "process_key"]
    return upsert_in(dialect, ranks).on_conflict_do_update(index_elements=unique, set_={"ended_at": null()})

"""Keeps track of which process belongs to which job."""

import hashlib

import msgspec
from sqlalchemy import Connection, case, exists, select, update

from wavewatch.app.core.schema import upsert
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.model.messages import PulseMessage
from wavewatch.model.processes import Process


def process_key(boot: str, process: Process) -> str:
    return f"{boot}/{process.key}"


def job_key(node_id: int, message: PulseMessage, process: Process) -> str:
    """A process in no job is a job of its own. Simulated ranks never join a real job."""
    return key_of_job(message.origin, process.job or f"{node_id}/{process_key(message.boot, process)}")


def key_of_job(origin: str, identity: str) -> str:
    return hashlib.sha256(f"{origin}/{identity}".encode()).hexdigest()[:32]


def update_membership(db: Connection, node_id: int, message: PulseMessage, at: float) -> None:
    present = {
        (job_key(node_id, message, p), process_key(message.boot, p)): p for p in message.pulse.processes
    }
    query = select(ranks.c.id, ranks.c.job_id, jobs.c.key, ranks.c.process_key).join_from(ranks, jobs)
    rows = db.execute(query.where(ranks.c.node_id == node_id, ranks.c.ended_at.is_(None)))
    known = {(row.key, row.process_key): row for row in rows}
    if gone := [row for keys, row in known.items() if keys not in present]:
        db.execute(update(ranks).where(ranks.c.id.in_([row.id for row in gone])).values(ended_at=at))
        live = exists().where(ranks.c.job_id == jobs.c.id, ranks.c.ended_at.is_(None))
        db.execute(update(jobs).where(jobs.c.id.in_({row.job_id for row in gone}), ~live).values(ended_at=at))
    job_ids: dict[str, int] = {}
    for key, own_key in sorted(present.keys() - known.keys()):
        process = present[key, own_key]
        if key not in job_ids:
            job_ids[key] = _running_job(db, key, message, process, at)
        new = upsert(db, ranks).values(
            job_id=job_ids[key],
            node_id=node_id,
            process_key=own_key,
            rank=process.rank,
            process=msgspec.json.encode(process),
            started_at=at,
        )
        unique = ["job_id", "node_id", "process_key"]
        db.execute(new.on_conflict_do_update(index_elements=unique, set_={"ended_at": None}))


def _running_job(db: Connection, key: str, message: PulseMessage, process: Process, at: float) -> int:
    lone = f"{process.program or 'pid'} {process.pid}" if process.job is None else None
    name = (lone or process.job_name or process.job or "")[:200]
    facts = {"name": name, "user": process.user, "workload": process.workload, "ended_at": None}
    new = upsert(db, jobs).values(key=key, origin=message.origin, started_at=at, **facts)
    rerun = {"started_at": case((jobs.c.ended_at.is_(None), jobs.c.started_at), else_=at)}
    job_id: int = db.execute(
        new.on_conflict_do_update(index_elements=["key"], set_=facts | rerun).returning(jobs.c.id)
    ).scalar_one()
    return job_id

"""Keeps track of which process belongs to which job."""

import functools
import hashlib
import secrets
from collections.abc import Mapping, Sequence

import msgspec
from sqlalchemy import Connection, bindparam, func, insert, select, update

from wavewatch.app.core.database import execute_rows
from wavewatch.app.core.rows import insert_id
from wavewatch.app.core.schema import Id, Row, storable
from wavewatch.app.jobs.tables import jobs, ranks
from wavewatch.app.nodes.stored_pulse import StoredPulse, job_identity, process_key
from wavewatch.model.processes import Process

_LIVE_RANKS = (
    select(ranks.c.id, ranks.c.job_id, ranks.c.node_id, ranks.c.process_key, jobs.c.family)
    .join_from(ranks, jobs)
    .where(ranks.c.node_id.in_(bindparam("nodes", type_=Id, expanding=True)), ranks.c.ended_at.is_(None))
)
_LIVE_COUNTS = (
    select(ranks.c.node_id, func.count())
    .where(ranks.c.node_id.in_(bindparam("nodes", type_=Id, expanding=True)), ranks.c.ended_at.is_(None))
    .group_by(ranks.c.node_id)
)
_FAMILY = (
    select(jobs).where(jobs.c.family == bindparam("family")).order_by(jobs.c.ended_at.is_not(None), jobs.c.id)
)
_ADD_JOB = insert(jobs)
_CHANGE_JOB = update(jobs).where(jobs.c.id == bindparam("job"))
_NEW_RANK = ("job_id", "node_id", "process_key", "rank", "process", "started_at")
_START_RANKS = (
    f"INSERT INTO ranks ({', '.join(_NEW_RANK)}) {{rows}} "
    "ON CONFLICT (job_id, node_id, process_key) DO UPDATE SET ended_at = NULL"
)
_END_RANKS = "WITH v(id, at) AS ({rows}) UPDATE ranks SET ended_at = v.at FROM v WHERE ranks.id = v.id"
_END_JOBS = (
    "WITH v(id, at) AS ({rows}) UPDATE jobs SET ended_at = v.at FROM v WHERE jobs.id = v.id "
    "AND NOT EXISTS (SELECT 1 FROM ranks WHERE ranks.job_id = v.id AND ranks.ended_at IS NULL)"
)


@functools.lru_cache(maxsize=4096)
def family_of(origin: str, identity: str) -> str:
    """Simulated ranks never join a real job."""
    return hashlib.sha256(f"{origin}/{identity}".encode()).hexdigest()[:32]


def update_membership(db: Connection, pulses: Mapping[int, StoredPulse]) -> list[Row]:
    """`pulses` is by node. Gives the ranks that have ended.

    A large job starts and ends on all its nodes at once while pulses wait, so they share the statements.
    """
    present = {
        (node_id, *keys): found
        for node_id, pulse in pulses.items()
        for keys, found in sorted(_processes(node_id, pulse).items())
    }
    rows = db.execute(_LIVE_RANKS, {"nodes": list(pulses)}).all()
    known = {(row.node_id, row.family, row.process_key): row for row in rows}
    gone = [row for keys, row in known.items() if keys not in present]
    end_ranks(db, gone, {node_id: pulse.at for node_id, pulse in pulses.items()})
    job_ids: dict[tuple[str | None, ...], int] = {}
    started = []
    for (node_id, family, key), (origin, process) in present.items():
        if (node_id, family, key) not in known:
            at = pulses[node_id].at
            owner = (family, process.user, process.account, process.namespace, process.slurm_cluster)
            if owner not in job_ids:
                job_ids[owner] = _start_job(db, family, origin, process, at)
            started.append((job_ids[owner], node_id, key, process.rank, msgspec.json.encode(process), at))
    execute_rows(db, _START_RANKS, ranks, _NEW_RANK, started)
    return gone


def lacking_ranks(db: Connection, pulses: Mapping[int, StoredPulse]) -> set[int]:
    """The nodes that have not as many running ranks as processes. It decodes no pulse."""
    counts = {row[0]: row[1] for row in db.execute(_LIVE_COUNTS, {"nodes": list(pulses)}).all()}
    return {node_id for node_id, pulse in pulses.items() if counts.get(node_id, 0) != pulse.process_count}


def end_ranks(db: Connection, rows: Sequence[Row], at: Mapping[int, float]) -> None:
    """`at` is by node. Also ends the jobs that have no other rank."""
    in_order = sorted(rows, key=lambda row: at[row.node_id])
    execute_rows(db, _END_RANKS, ranks, ("id", "ended_at"), [(row.id, at[row.node_id]) for row in in_order])
    last = {row.job_id: at[row.node_id] for row in in_order}
    execute_rows(db, _END_JOBS, jobs, ("id", "ended_at"), list(last.items()))


def _processes(node_id: int, pulse: StoredPulse) -> dict[tuple[str, str], tuple[str, Process]]:
    """By family and process key, each with its origin."""
    return {
        (family_of(m.origin, job_identity(node_id, m.boot, p)), storable(process_key(m.boot, p))): (
            m.origin,
            p,
        )
        for m in (each.message() for each in pulse.by_boot().values())
        for p in m.pulse.processes
    }


def _start_job(db: Connection, family: str, origin: str, process: Process, at: float) -> int:
    lone = f"{process.program or 'pid'} {process.pid}" if process.job is None else None
    facts: dict[str, object] = {"name": (lone or process.job_name or process.job or "")[:200]}
    facts["workload"] = process.workload
    namesakes = db.execute(_FAMILY, {"family": family}).all()
    job = next((row for row in namesakes if _may_be_of(row, process)), None)
    # A process that joins a job can fill in whose it is, and never takes it over.
    has_user = job and job.user and not (job.user.isdecimal() and process.user)
    facts["user"] = job.user if job and has_user else process.user
    facts["account"] = process.account or (job and job.account)
    facts["namespace"] = process.namespace or (job and job.namespace)
    facts["cluster"] = process.slurm_cluster or (job and job.cluster)
    if job is None:
        key = secrets.token_hex(16) if namesakes else family
        facts |= {"key": key, "family": family, "origin": origin, "started_at": at}
        return insert_id(db, _ADD_JOB, facts)
    rerun = {} if job.ended_at is None else {"started_at": at, "ended_at": None}
    db.execute(_CHANGE_JOB, facts | rerun | {"job": job.id})
    return int(job.id)


def _may_be_of(job: Row, process: Process) -> bool:
    """A process chooses its job's name and address, so only one of the same owners may join.

    What either side does not say fits anything, so an upgrade of some agents splits no job.
    """
    # A pod can run as any user. Only a pod whose namespace is not known may join across namespaces.
    if job.namespace != (process.namespace and storable(process.namespace)) and (
        process.namespace or not process.pod
    ):
        return False
    pairs = [(job.account, process.account), (job.cluster, process.slurm_cluster)]
    # The pods at one address can run as several users. An agent with no user database gives a number.
    of_pods = process.namespace and not (process.job or "").startswith(("name:", "slurm:"))
    if not of_pods and (job.user or "").isdecimal() == (process.user or "").isdecimal():
        pairs.append((job.user, process.user))
    return all(not ours or not its or ours == storable(its) for ours, its in pairs)

"""Keeps a job's one incident in step with its ranks."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from wavewatch.app.captures.requests import request_automatically
from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.incidents import lifecycle
from wavewatch.app.incidents.schemas import SuspectRank
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.jobs.ranks import members_of
from wavewatch.app.jobs.tables import jobs
from wavewatch.diagnosis import paging
from wavewatch.diagnosis.jobs import judge_job
from wavewatch.model.jobs import JobJudgement, Rank

_AGAIN_S = 2
_MEMORY_S = 7 * 86_400
_REPEATS_WITHIN_S = 86_400
_GIVE_UP_S = 3600


def judge(context: Context, key: str) -> float | None:
    context.latest.refresh()
    now, timings, subject = context.now(), context.settings.timings, f"job:{key}"
    with context.database.read() as db:
        job = db.execute(select(jobs).where(jobs.c.key == key)).first()
        members = members_of(context, db, job) if job else []
        longest_pause_s = _longest_pause(db, job, now) if job else 0
    ranks = tuple(member.rank for member in members)
    judgement = judge_job(f"job {job.name}", ranks, timings) if job else None
    with context.database.write() as db:
        if job is None or judgement is None:
            incident = lifecycle.open_incident(db, subject)
            return now + _AGAIN_S if incident and not _wind_up(context, db, incident, ranks) else None
        decision = paging.decide(judgement, ranks, longest_pause_s, timings)
        incident_id = lifecycle.report(context, db, subject, _situation(job, ranks, judgement, decision, now))
        if judgement.verdict != "idle":
            request_automatically(context, db, incident_id, job.id, members)
    return now + _AGAIN_S


def _situation(
    job: Row, ranks: tuple[Rank, ...], judgement: JobJudgement, decision: paging.Paging, now: float
) -> lifecycle.Situation:
    index = 0 if len(ranks) == 1 else judgement.suspect
    odd = None if index is None else ranks[index]
    return lifecycle.Situation(
        kind="job",
        origin=job.origin,
        verdict=judgement.verdict,
        summary=judgement.summary,
        evidence=judgement.evidence,
        since=now - judgement.still_s,
        paging=decision,
        gpu_count=sum({(rank.node, rank.gpu): rank.gpu_count for rank in ranks}.values()),
        job=job,
        node=odd.node if odd else None,
        gpu=odd.gpu if odd else None,
        suspect=None if odd is None else _suspect(odd),
        capture_id=int(judgement.capture) if judgement.capture else None,
        ranks=ranks,
    )


def _suspect(rank: Rank) -> SuspectRank:
    process = rank.process
    return SuspectRank(
        node=rank.node, pid=process.pid, rank=process.rank, gpu=rank.gpu, gpu_index=rank.gpu_index
    )


def _wind_up(context: Context, db: Connection, incident: Row, ranks: Sequence[Rank]) -> bool:
    """Resolves only on evidence: a node that has fallen silent proves nothing."""
    live = [rank for rank in ranks if rank.state != "exited"]
    states = {rank.state for rank in live}
    resolution: lifecycle.Resolution
    if not live:
        resolution = "ended-while-stalled"
        if incident.paged_at is None and not incident.held and _ended_so_before(db, incident, context.now()):
            lifecycle.log(db, incident.id, context.now(), "repeated", "This workload has ended so before.")
            lifecycle.page(context, db, incident.id)
    elif any(rank.capture and rank.state == "working" for rank in live):
        resolution = "cleared"
    elif "working" in states and not states & {"silent", "lost"}:
        resolution = "went-on"
    elif states <= {"idle", "stalled"}:
        resolution = "stopped"
    elif all(rank.state == "silent" and rank.still_s > _GIVE_UP_S for rank in live):
        resolution = "unseen"
    else:
        return False
    lifecycle.resolve(context, db, incident, resolution)
    return True


def _longest_pause(db: Connection, job: Row, now: float) -> float:
    c = incidents.c
    same = c.workload == job.workload if job.workload else c.job_id == job.id
    query = select(func.max(c.resolved_at - c.since))
    return db.scalar(query.where(same, c.resolution == "went-on", c.resolved_at > now - _MEMORY_S)) or 0


def _ended_so_before(db: Connection, incident: Row, now: float) -> bool:
    """A kernel that was never seen working may be a persistent one, and those always end so."""
    c = incidents.c
    if incident.workload is None or not any(r.process.seen_working for r in lifecycle.ranks_of(incident)):
        return False
    earlier = select(c.id).where(c.workload == incident.workload, c.resolution == "ended-while-stalled")
    return db.execute(earlier.where(c.resolved_at > now - _REPEATS_WITHIN_S)).first() is not None

"""Asks agents for captures. An agent checks each request against its own consent setting again."""

import secrets
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, insert, select, update

from wavewatch.app.audit import service as audit
from wavewatch.app.captures.tables import captures
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict, NotFound
from wavewatch.app.incidents import lifecycle
from wavewatch.app.jobs.membership import job_key
from wavewatch.app.jobs.ranks import Member, members_of
from wavewatch.app.jobs.tables import jobs
from wavewatch.app.nodes.service import find_node
from wavewatch.app.work.queue import schedule
from wavewatch.diagnosis.communicators import Comparison
from wavewatch.diagnosis.sampling import ranks_to_capture
from wavewatch.model.messages import CaptureRequest
from wavewatch.model.processes import Process

EXPIRE = "expire-capture"
LONGEST_WAIT_S = 600
_AGAIN_AFTER_S = 600  # a node refuses to capture one process more often


def waiting_requests(db: Connection, node_id: int | None = None) -> dict[int, tuple[CaptureRequest, ...]]:
    c = captures.c
    query = select(c.key, c.node_id, c.process, c.automatic).where(c.state == "requested").order_by(c.id)
    waiting: dict[int, tuple[CaptureRequest, ...]] = defaultdict(tuple)
    for row in db.execute(query if node_id is None else query.where(c.node_id == node_id)):
        process = msgspec.json.decode(row.process, type=Process)
        request = CaptureRequest(
            id=row.key, pid=process.pid, start_ticks=process.start_ticks, automatic=row.automatic
        )
        waiting[row.node_id] += (request,)
    return waiting


def request_by_hand(context: Context, actor: str, node_name: str, pid: int) -> int:
    context.latest.refresh()
    with lifecycle.writing(context) as db:
        node = find_node(db, node_name)
        heard = context.latest.get(node.id)
        if heard is None or heard.is_stale(context.now()):
            raise Conflict(f"node {node_name} is silent")
        process = next((each for each in heard.message().pulse.processes if each.pid == pid), None)
        key = job_key(node.id, heard.message(), process) if process else None
        job = db.execute(select(jobs).where(jobs.c.key == key)).first()
        members = members_of(context, db, job) if job else []
        member = next((m for m in members if m.node_id == node.id and m.rank.process == process), None)
        if job is None or member is None:
            raise NotFound(f"pid {pid} is on no GPU of {node_name}")
        if refusal := _refusal(member):
            raise Conflict(refusal)
        c = captures.c
        same = (
            c.node_id == node.id,
            c.process_key == member.process_key,
            c.state == "requested",
            ~c.automatic,
        )
        waiting: int | None = db.scalar(select(c.id).where(*same))
        incident = lifecycle.open_incident(db, f"job:{job.key}")
        return waiting or _request(context, db, member, job.id, incident and incident.id, actor)


def request_automatically(
    context: Context,
    db: Connection,
    incident_id: int,
    job_id: int,
    members: Sequence[Member],
    counts: Comparison,
) -> None:
    """Each process once in a standstill, and only where the node would agree."""
    allowed = {index for index, member in enumerate(members) if _may_capture_automatically(member)}
    if not allowed:
        return
    c, ranks = captures.c, [member.rank for member in members]
    since = context.now() - max(_AGAIN_AFTER_S, *(rank.still_s + rank.age_s for rank in ranks))
    query = select(c.node_id, c.process_key).where(c.incident_id == incident_id, c.requested_at >= since)
    earlier = {(row.node_id, row.process_key) for row in db.execute(query)}
    asked = {index for index, member in enumerate(members) if (member.node_id, member.process_key) in earlier}
    for index in ranks_to_capture(ranks, allowed, asked, counts):
        _request(context, db, members[index], job_id, incident_id, None)


def withdraw_automatic(db: Connection, incident_id: int, now: float, why: str) -> None:
    """A node takes one request at a time, so some may still wait. One that it has begun still comes in."""
    c = captures.c
    waiting = update(captures).where(c.incident_id == incident_id, c.state == "requested", c.automatic)
    db.execute(waiting.values(state="failed", failure=f"it was withdrawn: {why}", finished_at=now))


def _refusal(member: Member) -> str | None:
    if member.consent == "never":
        return f"node {member.rank.node} runs with --capture never"
    return member.rank.process.refusal


def _may_capture_automatically(member: Member) -> bool:
    process = member.rank.process
    willing = member.consent == "auto" and _refusal(member) is None
    return willing and process.seen_working and process.profile == "batch" and member.rank.still_s > 0


def _request(
    context: Context, db: Connection, member: Member, job_id: int, incident_id: int | None, actor: str | None
) -> int:
    now, rank = context.now(), member.rank
    new = insert(captures).values(
        key=secrets.token_hex(12),
        state="requested",
        origin=select(jobs.c.origin).where(jobs.c.id == job_id).scalar_subquery(),
        node_id=member.node_id,
        job_id=job_id,
        incident_id=incident_id,
        process_key=member.process_key,
        process=msgspec.json.encode(rank.process),
        pid=rank.process.pid,
        automatic=actor is None,
        requested_by=actor or "wavewatch",
        requested_at=now,
    )
    capture_id: int = db.execute(new.returning(captures.c.id)).scalar_one()
    schedule(db, EXPIRE, str(capture_id), now + LONGEST_WAIT_S)
    audit.note(db, now, actor or "wavewatch", "capture.requested", f"capture {capture_id} of {rank.label}")
    if incident_id is not None:
        lifecycle.log(
            db, incident_id, now, "capture", f"{actor or 'wavewatch'} asked for a capture of {rank.label}."
        )
    return capture_id

"""Asks agents for captures. An agent checks each request against its own consent setting again."""

import secrets
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, insert, select, update

from wavewatch.app.access import audit
from wavewatch.app.captures.tables import captures
from wavewatch.app.core.context import Context
from wavewatch.app.core.rows import insert_id
from wavewatch.app.incidents import timeline
from wavewatch.app.jobs.ranks import Member
from wavewatch.app.jobs.tables import jobs
from wavewatch.app.work.queue import schedule
from wavewatch.diagnosis.communicators import Comparison
from wavewatch.diagnosis.sampling import ranks_to_capture

EXPIRE = "expire-capture"
LONGEST_WAIT_S = 600
_AGAIN_AFTER_S = 600  # a node refuses to capture one process more often


def choose_captures(
    context: Context, incident_id: int | None, members: Sequence[Member], counts: Comparison
) -> tuple[Member, ...]:
    """Each process once in a hang, and only where the node would agree."""
    allowed = {index for index, member in enumerate(members) if _may_capture_automatically(member)}
    if not allowed:
        return ()
    c, ranks = captures.c, [member.rank for member in members]
    within_s = max(_AGAIN_AFTER_S, *(rank.still_s + rank.age_s for rank in ranks))
    query = select(c.node_id, c.process_key, c.requested_at).where(c.incident_id == incident_id)
    with context.database.read() as db:
        rows = db.execute(query).all() if incident_id else ()
    earlier = {
        (row.node_id, row.process_key) for row in rows if context.now.age(row.requested_at) <= within_s
    }
    asked = {index for index, member in enumerate(members) if (member.node_id, member.process_key) in earlier}
    return tuple(members[index] for index in ranks_to_capture(ranks, allowed, asked, counts))


def withdraw_automatic(db: Connection, incident_id: int, now: float, why: str) -> None:
    """A node takes one request at a time, so some may still wait. One that it has begun still comes in."""
    c = captures.c
    waiting = update(captures).where(c.incident_id == incident_id, c.state == "requested", c.automatic)
    db.execute(waiting.values(state="failed", failure=f"it was withdrawn: {why}", finished_at=now))


def refusal_of(member: Member) -> str | None:
    if member.consent == "never":
        return f"node {member.rank.node} runs with --capture never"
    return member.rank.process.refusal


def _may_capture_automatically(member: Member) -> bool:
    process = member.rank.process
    willing = member.consent == "auto" and refusal_of(member) is None
    return willing and process.seen_working and process.profile == "batch" and member.rank.still_s > 0


def request_capture(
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
    capture_id = insert_id(db, new)
    schedule(db, EXPIRE, str(capture_id), now)
    audit.note(db, now, actor or "wavewatch", "capture.requested", f"capture {capture_id} of {rank.label}")
    if incident_id is not None:
        timeline.log(
            db, incident_id, now, "capture", f"{actor or 'wavewatch'} asked for a capture of {rank.label}."
        )
    return capture_id

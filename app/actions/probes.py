"""An operator or an owner asks for a running job's stacks."""

import secrets

import msgspec
from sqlalchemy import delete, insert, select

from wavewatch.app.access import audit
from wavewatch.app.captures.tables import probe_requests
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict
from wavewatch.app.core.scope import Scope
from wavewatch.app.jobs.service import find_job
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.nodes.tables import nodes
from wavewatch.model.common import record
from wavewatch.model.processes import Process


@record
class ProbesAsked:
    node_count: int  # each answers after its next pulse
    refused_node_count: int


def request_probes(context: Context, scope: Scope, actor: str, job_id: int) -> ProbesAsked:
    c, now = ranks.c, context.now()
    running = select(c.node_id, c.process, nodes.c.probe_consent).join_from(ranks, nodes)
    with context.database.write() as db:
        job = find_job(db, scope, job_id)
        rows = {
            row.node_id: row for row in db.execute(running.where(c.job_id == job_id, c.ended_at.is_(None)))
        }
        processes = {key: msgspec.json.decode(row.process, type=Process) for key, row in rows.items()}
        willing = [key for key, row in rows.items() if row.probe_consent in ("auto", "on-request")]
        if not rows:
            raise Conflict(f"job {job.name} has ended")
        if not willing:
            raise Conflict("its nodes run with --probe never or --capture never, or their agents are too old")
        if all(each.refusal for each in processes.values()):
            raise Conflict(str(next(iter(processes.values())).probe_refusal))
        db.execute(delete(probe_requests).where(probe_requests.c.job_id == job_id))
        requests = [
            {"key": secrets.token_hex(12), "node_id": key, "job_id": job_id, "requested_at": now}
            | {"pid": processes[key].pid, "start_ticks": processes[key].start_ticks}
            for key in willing
        ]
        db.execute(insert(probe_requests), requests)
        audit.note(db, now, actor, "probe.requested", f"job {job_id}, {job.name}")
    return ProbesAsked(node_count=len(willing), refused_node_count=len(rows) - len(willing))

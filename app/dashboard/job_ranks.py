"""The parts of a job's page and an incident's that need every rank. A large job's take seconds."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import msgspec
import zstandard
from markupsafe import Markup

from wavewatch.app.core.context import Context
from wavewatch.app.core.rendering import environment
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.ended_job_view import EndedJobView, ended_job_view
from wavewatch.app.dashboard.incident_view import suspect_of
from wavewatch.app.dashboard.rank_groups import find_suspect, group_ranks
from wavewatch.app.dashboard.shared import Made, SharedViews
from wavewatch.app.incidents.service import get_incident
from wavewatch.app.jobs import sizes
from wavewatch.app.jobs.ranks import PulseOf, pulses_of_job
from wavewatch.app.jobs.service import JobDetail, job_with_members
from wavewatch.app.jobs.stacks import JobStacks, job_stacks
from wavewatch.app.judging.child_process import ChildProcess
from wavewatch.model.host import HostContext
from wavewatch.model.jobs import Rank
from wavewatch.model.pulse import Gauges

LARGE_JOB = 512  # ranks
RANKS_ON_A_PAGE = 64
_Value = TypeVar("_Value")


class RankRow(NamedTuple):
    rank: Rank
    gauges: Gauges | None
    suspect: bool


class JobRanks(NamedTuple):
    job: JobDetail  # without its ranks
    probed: JobStacks
    last: EndedJobView | None = None  # of an ended job; the rest is of a running one
    rank_count: int = 0
    node_count: int = 0
    card: Markup = Markup()
    packed_rows: Sequence[bytes] = ()  # a page each, compressed

    def rows(self, first: int) -> list[RankRow]:
        number, skipped = divmod(first, RANKS_ON_A_PAGE)
        pages = map(zstandard.decompress, self.packed_rows[number : number + 1 + bool(skipped)])
        rows = [row for page in pages for row in msgspec.json.decode(page, type=list[RankRow])]
        return rows[skipped:][:RANKS_ON_A_PAGE]


class IncidentRanks(NamedTuple):
    leading: tuple[Rank, ...]  # the suspect, and the first that is stalled: all that the story needs
    host: HostContext | None
    card: Markup


def now_or_later(
    context: Context, size: int, key: Hashable, make: Callable[[], _Value], sign: Hashable = None
) -> Made[_Value] | None:
    """None while a large job's ranks are read for the first time."""
    if size <= LARGE_JOB:
        return Made(make(), context.now(), 0, sign)
    return context.instance(SharedViews).get_later(key, make, sign)


def job_ranks(context: Context, scope: Scope, job_id: int, size: int) -> JobRanks:
    """Like its judging, the reading of a large job's ranks would delay the pulses."""
    if size <= sizes.MOST_RANKS_OF_SMALL:
        return _job_ranks(context, scope, job_id, None)
    return context.instance(ChildProcess).call(_job_ranks, scope, job_id, pulses_of_job(context, job_id).get)


def incident_ranks(context: Context, scope: Scope, incident_id: int, size: int) -> IncidentRanks:
    if size <= sizes.MOST_RANKS_OF_SMALL:
        return _incident_ranks(context, scope, incident_id)
    return context.instance(ChildProcess).call(_incident_ranks, scope, incident_id)


def _job_ranks(context: Context, scope: Scope, job_id: int, pulse_of: PulseOf | None) -> JobRanks:
    job, members = job_with_members(context, scope, job_id, pulse_of)
    bare, probed = replace(job, ranks=()), job_stacks(context, scope, job_id, members)
    if job.ending:
        return JobRanks(bare, probed, ended_job_view(context, scope, job_id, job.ending.cause))
    suspect = suspect_of(context, scope, job)
    rows = [(m.rank, m.reading.gauges if m.reading else None, m.rank is suspect) for m in members]
    pages = (rows[first : first + RANKS_ON_A_PAGE] for first in range(0, len(rows), RANKS_ON_A_PAGE))
    return JobRanks(
        bare,
        probed,
        rank_count=len(job.ranks),
        node_count=len({rank.node for rank in job.ranks}),
        card=_card(context, scope, job.ranks, suspect, None),
        # A copy, since the compressor's result keeps a buffer as large as its input.
        packed_rows=[bytes(memoryview(zstandard.compress(msgspec.json.encode(page), 1))) for page in pages],
    )


def _incident_ranks(context: Context, scope: Scope, incident_id: int) -> IncidentRanks:
    incident = get_incident(context, scope, incident_id)
    suspect = find_suspect(incident.ranks, incident.suspect)
    stalled = next((rank for rank in incident.ranks if rank.state == "stalled"), None)
    card = _card(context, scope, incident.ranks, suspect, f"/jobs/{incident.job_id}")
    return IncidentRanks(tuple(filter(None, (suspect, stalled))), incident.host, card)


def _card(
    context: Context, scope: Scope, ranks: Sequence[Rank], suspect: Rank | None, href: str | None
) -> Markup:
    if not ranks:
        return Markup()
    macro = vars(environment().get_template("jobs/parts.html").module)["ranks"]
    return Markup(macro(group_ranks(context, scope, ranks, suspect), ranks, suspect, href))

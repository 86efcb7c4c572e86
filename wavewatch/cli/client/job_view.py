"""One job: what is wrong with it, and then its ranks and its incidents."""

from collections import defaultdict

from wavewatch.cli.client.incident_table import incident_table
from wavewatch.cli.client.incident_view import (
    Rows,
    cause_facts,
    evidence_blocks,
    timeline_blocks,
    verdict_facts,
)
from wavewatch.cli.client.layout import Blocks, coloured, facts, heading, origin_mark, text
from wavewatch.cli.client.lookup import leading_incident
from wavewatch.cli.client.records import Incident, Job, Rank
from wavewatch.cli.client.text import age
from wavewatch.diagnosis.labels import state_label
from wavewatch.diagnosis.wording import count, duration, listing, ranges

_MOST_OTHERS = 10


def job_head(job: Job) -> Blocks:
    leading, cause = _leading(job)
    if job.ended_at:
        when = f"ended {age(job.ended_at)} ago, after {age(job.started_at, job.ended_at)}"
    else:
        nodes = count(len({rank.node for rank in job.ranks}), "node")
        when = f"{count(len(job.ranks), 'rank')} on {nodes}, started {age(job.started_at)} ago"
    status = coloured(job.status, f"{state_label(job.status)};") if job.status and not job.ended_at else None
    title = f"Job {job.name}{f' of {job.user}' if job.user else ''}:"
    rows = verdict_facts(leading, cause) if leading else _without_incident(job)
    if job.ending:
        is_told = leading and job.ending.kind == "hung"  # its summary quotes the incident's
        rows.append(("Ending", "It ended while it was hung." if is_told else job.ending.summary))
    return [text((title, "bold"), status, when, origin_mark(job.origin)), text(), facts(rows)]


def job_blocks(job: Job, url: str) -> Blocks:
    leading, cause = _leading(job)
    blocks = job_head(job) + (evidence_blocks(leading) if leading else [])
    if job.ranks and not job.ended_at:
        blocks += [*heading("Ranks"), facts(_rank_facts(job.ranks))]
    for incident in filter(None, (leading, cause)):
        blocks += timeline_blocks(incident)
    if others := [each for each in job.incidents if each not in (leading, cause)]:
        others.sort(key=lambda each: each.state != "open")
        blocks += [*heading("Other incidents"), *incident_table(others[:_MOST_OTHERS])]
        if more := len(others[_MOST_OTHERS:]):
            blocks.append(text(f"and {more} more, which --json lists"))
    page = f"{url}/incidents/{leading.id}" if leading else f"{url}/jobs/{job.id}"
    return [*blocks, text(), text((page, "dim"))]


def _leading(job: Job) -> tuple[Incident | None, Incident | None]:
    """The incident that says most, and the one that it is folded into."""
    by_id: dict[int | None, Incident] = {each.id: each for each in job.incidents}
    leading = by_id.get(leading_incident(job))
    return leading, by_id.get(leading.folded_into) if leading else None


def _without_incident(job: Job) -> Rows:
    if job.ended_at:
        return cause_facts(job.ending.cause) if job.ending and job.ending.cause else []
    percent = job.pace and job.pace.percent
    return [
        ("Incident", "none is open"),
        ("Pace", None if percent is None else f"{percent:.0f}% of its usual pace"),
        ("Idle", f"it has held its GPUs unused for {duration(job.held_idle_s)}" if job.held_idle_s else None),
    ]


def _rank_facts(ranks: tuple[Rank, ...]) -> Rows:
    """By state, with the rarest first."""
    groups: dict[str, list[Rank]] = defaultdict(list)
    for rank in ranks:
        groups[rank.state].append(rank)
    return [
        (f"{len(members):,}", text(coloured(state, f"{state_label(state)}:"), _members(members)))
        for state, members in sorted(groups.items(), key=lambda pair: len(pair[1]))
    ]


def _members(ranks: list[Rank]) -> str:
    numbers = sorted({rank.process.rank for rank in ranks if rank.process.rank is not None})
    if len(numbers) < len(ranks):
        who = listing([f"pid {rank.process.pid}" for rank in ranks], 8)
    else:
        who = f"{'ranks' if numbers[1:] else 'rank'} {ranges(tuple(numbers))}"
    return f"{who} on {listing(sorted({rank.node for rank in ranks}), 4)}"

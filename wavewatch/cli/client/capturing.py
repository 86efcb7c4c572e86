"""Asks for a capture of one rank, and shows its verdict."""

import sys
from argparse import Namespace
from urllib.parse import quote

from msgspec import Struct

from wavewatch.cli.client.api import Api, ApiError
from wavewatch.cli.client.flags import TIMED_OUT
from wavewatch.cli.client.incident_view import Rows, cause_facts
from wavewatch.cli.client.layout import Blocks, coloured, facts, origin_mark, text
from wavewatch.cli.client.lookup import job_id
from wavewatch.cli.client.polling import Poll
from wavewatch.cli.client.records import Cause, Job, Rank, Story
from wavewatch.cli.client.screen import show
from wavewatch.cli.streams import say
from wavewatch.diagnosis.wording import short_name
from wavewatch.formats.text import escaped

_RISK = "A capture attaches a debugger. That pauses the job, and can hang a healthy persistent kernel."


class _Dispatch(Struct):
    evidence: tuple[str, ...]


class _Diagnosis(Struct):
    cause: Cause | None = None
    dispatches: tuple[_Dispatch, ...] = ()


class _Capture(Struct):
    id: int
    state: str
    origin: str
    failure: str | None
    verdict: str | None
    summary: str | None
    kernel: str | None
    diagnosis: _Diagnosis | None


def capture(api: Api, arguments: Namespace) -> int:
    job = api.read(api.get(f"jobs/{job_id(api, arguments)}"), Job)
    rank = _chosen_rank(api, job, arguments)
    who = f"{'' if rank.process.rank is None else f'rank {rank.process.rank}, '}pid {rank.process.pid}"
    who = f"{who} on {rank.node}"
    if not arguments.yes:
        _confirm(f"Capture job {job.name}, {who}? [y/N] ")
    answer = api.call("POST", f"nodes/{quote(rank.node, safe='')}/processes/{rank.process.pid}/captures")
    result, poll = api.read(answer, _Capture), Poll(arguments.every, arguments.timeout)
    page = f"{api.url}/captures/{result.id}"
    say(f"Asked for capture {result.id} of {who}.")
    for _ in poll:
        with poll.through_outages():
            result = api.read(answer := api.get(f"captures/{result.id}"), _Capture)
            if result.state in ("done", "failed"):
                break
    if result.state == "done" or arguments.json:
        show(arguments, answer, lambda _: _blocks(result, who, page))
    if result.state == "failed":
        raise ApiError(f"capture {result.id} failed: {result.failure}")
    if result.state != "done":
        say(f"wavewatch: the capture has not finished. The request stands, and its result will be at {page}")
    return 0 if result.state == "done" else TIMED_OUT


def _chosen_rank(api: Api, job: Job, arguments: Namespace) -> Rank:
    """The one that was named, or else the one that the incident points at."""
    if job.ended_at:
        raise ApiError(f"job {job.name} has ended")
    ranks = [each for each in job.ranks if each.state != "exited"]
    if arguments.rank is not None or arguments.pid is not None:
        ranks = [each for each in ranks if arguments.rank in (None, each.process.rank)]
        ranks = [each for each in ranks if arguments.pid in (None, each.process.pid)]
    elif job.incident:
        story = api.read(api.get(f"incidents/{job.incident}/story"), Story)
        if rank := story.to_capture or story.suspect:
            return rank
    if not ranks:
        raise ApiError(f"job {job.name} has no such running rank")
    if ranks[1:]:
        raise ApiError(
            f"{len(ranks)} ranks of job {job.name} could be meant. Choose one with --rank or --pid"
        )
    return ranks[0]


def _confirm(question: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise ApiError(f"nothing was captured. {_RISK} Add --yes to go on")
    say(_RISK)
    print(escaped(question), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ApiError("nothing was captured")


def _blocks(result: _Capture, who: str, page: str) -> Blocks:
    diagnosis = result.diagnosis or _Diagnosis()
    evidence = diagnosis.dispatches[0].evidence if diagnosis.dispatches else ()
    rows: Rows = [
        ("Verdict", coloured(result.verdict or "unknown")),
        *(row for row in (cause_facts(diagnosis.cause) if diagnosis.cause else ()) if row[0] != "Suspect"),
        ("Kernel", result.kernel and short_name(result.kernel)),
        ("Summary", result.summary),
        *(("" if n else "Evidence", each) for n, each in enumerate(evidence)),
    ]
    title = text((f"Capture {result.id}:", "bold"), who, origin_mark(result.origin))
    return [title, text(), facts(rows), text(), text((page, "dim"))]

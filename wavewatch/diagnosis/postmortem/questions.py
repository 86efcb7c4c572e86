"""Judges all that a job left as one case. The first question that has an answer decides.

An error is an echo if it follows a timeout, the job's end, or the loss of a peer, and is ignored if the job
went on. Silence counts only if that rank's output would be among the files. A failure that all ranks share,
or more than 8, names none of them, and neither do files that disagree about a rank's pid or counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wavewatch.diagnosis.conclusions import Conclusion
from wavewatch.diagnosis.postmortem import collect, failures, hangs, leads
from wavewatch.diagnosis.postmortem.case import Case
from wavewatch.diagnosis.postmortem.entries import Logs
from wavewatch.diagnosis.postmortem.node_events import with_events
from wavewatch.diagnosis.wording import listing
from wavewatch.model.causes import cause_of
from wavewatch.model.saved import SavedFile


def judge_job(files: Sequence[SavedFile]) -> Conclusion | None:
    """None if the files say nothing of a job."""
    files, note = _latest_job(files)
    if not any(file.kind != "report" or file.progress or file.reports for file in files):
        return None
    case = Case(files)
    if case.roster.several_runs or case.groups.several_runs:
        return _of_several_runs(case.logs)
    found = with_events(next(filter(None, _answers(case))), files, case.logs)
    suspects = found.cause.suspects if found.cause else ()
    suspect = next((index for index in case.stacks.probes if case.roster.suspect(index) in suspects), None)
    unnamed = any(file.kind == "dump" and file.progress and not file.writers for file in files)
    return replace(
        found,
        summary=note + found.summary,
        claims=tuple(dict.fromkeys(found.claims)),
        collect=(collect.NAMES,) if unnamed and not suspects else found.collect,
        stacks=case.stacks.tree(suspect),
    )


def _answers(case: Case) -> Iterator[Conclusion | None]:
    yield failures.own_failure(case.logs, case.silence.size)
    yield hangs.mismatch(case)
    if not (case.stacks.saved or case.groups.report or case.groups.waiting):
        yield failures.ending(case.logs)  # ranks lose each other as they are ended
    yield hangs.missing(case)
    yield hangs.behind(case)
    yield hangs.silent(case)
    yield failures.network_failure(case.logs)
    yield leads.from_stacks(case)
    yield failures.ending(case.logs)
    yield leads.undecided(case)
    yield failures.unexplained_exit(case.logs)
    yield failures.long_wait(case.logs)
    yield leads.nothing_wrong(case)


def _latest_job(files: Sequence[SavedFile]) -> tuple[Sequence[SavedFile], str]:
    """A folder often holds the output of many of Slurm's jobs."""
    jobs = sorted(
        {job for file in files if file.kind == "output" for job in file.jobs[-1:]},
        key=lambda job: (len(job), job),
    )
    if len(jobs) < 2:
        return files, ""
    note = f"The files are of jobs {listing(jobs)}, and only {jobs[-1]} is judged. "
    return [file for file in files if file.kind != "output" or jobs[-1] in (file.jobs or jobs)], note


def _of_several_runs(logs: Logs) -> Conclusion:
    return Conclusion(
        verdict="unknown",
        summary="The files are of more than one run: they disagree about a rank's pid or its collectives.",
        cause=cause_of("unknown", "investigate"),
        claims=logs.claims("evidence"),
        collect=(collect.ONE_RUN,),
    )

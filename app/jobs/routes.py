from typing import Annotated

from fastapi import APIRouter, Depends

from wavewatch.app.access.callers import Member
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing, Number, Paged
from wavewatch.app.jobs import service
from wavewatch.app.jobs.stacks import JobStacks, job_stacks

router = APIRouter(tags=["jobs"])


@router.get("/jobs")
def list_jobs(
    context: Current, caller: Member, window: Paged, wanted: Annotated[service.JobFilter, Depends()]
) -> Listing[service.JobSummary]:
    """Newest first. A process that is in no job counts as a job of one rank.

    `node`, `since` and `until` go by a job's latest run: where it has had a rank, and when it lasted.

    `state=running` gives all that have not ended. `status=running` gives only those with no trouble.
    """
    return service.list_jobs(context, caller.scope, window, wanted)


@router.get("/jobs/{job_id}")
def get_job(context: Current, caller: Member, job_id: Number) -> service.JobDetail:
    """The job with its pace and its ranks, now. Of an ended job, `ending` says how it ended, and why."""
    return service.get_job(context, caller.scope, job_id)


@router.get("/jobs/{job_id}/stacks")
def get_job_stacks(context: Current, caller: Member, job_id: Number) -> JobStacks:
    """The latest probe of each rank, merged into one tree, and NCCL's counts."""
    return job_stacks(context, caller.scope, job_id)

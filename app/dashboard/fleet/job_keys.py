"""Tells the jobs in the pulses apart, and matches them with their rows. Several can have one name."""

from typing import NamedTuple

from wavewatch.app.core.schema import Row, storable
from wavewatch.app.jobs.membership import family_of
from wavewatch.app.nodes.outlines import Tenant
from wavewatch.app.nodes.stored_pulse import StoredPulse


class JobKey(NamedTuple):
    name: str  # as in the list of jobs
    identity: str  # what the agents call it. A process in no job has none
    owner: str  # its namespace, or else its user


def job_key(tenant: Tenant) -> JobKey:
    return JobKey(
        storable(tenant.name)[:200], tenant.job or "", storable(tenant.namespace or tenant.user or "")
    )


def is_job(key: JobKey, stored: StoredPulse, job: Row) -> bool:
    """`key` is from the pulse `stored`, and `job` is a row of the table of jobs."""
    identities = [key.identity] if key.identity else [share.job for share in stored.shares]
    if key.name != job.name or all(family_of(stored.origin, each) != job.family for each in identities):
        return False
    owner = job.namespace or job.user
    # An agent with no user database gives a number.
    return not (owner and key.owner) or owner == key.owner or owner.isdecimal() != key.owner.isdecimal()

"""What to do about a cause: one short instruction, and then what to do if that fails."""

from wavewatch.diagnosis import job_advice, node_advice
from wavewatch.diagnosis.advice_words import Steps, filled
from wavewatch.diagnosis.labels import OUT_OF_SERVICE
from wavewatch.diagnosis.slow_advice import steps_for_a_slow_job
from wavewatch.model.causes import Cause, cause_of

_UNKNOWN = cause_of("unknown", "investigate")


def next_steps(cause: Cause | None, kind: str, verdict: str, for_owner: bool = False) -> list[str]:
    """`kind` is the subject's: job, gpu, node, pool or fleet. A job's owner has no rights on its nodes."""
    cause = cause or _UNKNOWN
    if verdict == "slow" and kind == "job":
        return steps_for_a_slow_job(cause, for_owner)
    return filled(_steps(cause, kind, verdict, for_owner), cause)


def _steps(cause: Cause, kind: str, verdict: str, for_owner: bool) -> Steps:
    if kind == "fleet":
        return node_advice.of_a_group(cause, verdict)
    if kind == "job" and cause.action == "none":
        return job_advice.of_an_expected_wait(cause)
    is_the_jobs = cause.domain == "job" or (kind == "job" and cause.domain == "unknown")
    if is_the_jobs and cause.action not in OUT_OF_SERVICE:
        return job_advice.of_a_job(cause, verdict, for_owner)
    if for_owner:
        return node_advice.for_an_owner(cause)
    return node_advice.of_a_node(cause, verdict, holds_a_job=kind == "job")

"""What to do about a slow job. Unlike a hung one it makes progress, so a restart is seldom the answer."""

from wavewatch.diagnosis.advice_words import filled
from wavewatch.diagnosis.job_advice import addressed
from wavewatch.diagnosis.wording import capitalised
from wavewatch.model.causes import Cause

_MOVE = "If it stays slow, move the job to other nodes at its next checkpoint."
_HARDWARE = {
    "gpu-throttled": "check the cooling and the power limit of {gpu} on {node}.",
    "network": "check the degraded link of {node}, and its cable.",
}
_OF_SEVERAL = {
    "gpu-throttled": "check the cooling and the power limits of the job's GPUs.",
    "network": "check the switches that the job's nodes share.",
}
_ON_THE_HOST = "If all ranks run the same code there, an operator should check the CPU load of {node}."
_UNKNOWN = "If it has not, an operator should check the storage and the network that its ranks share."


def steps_for_a_slow_job(cause: Cause, for_owner: bool = False) -> list[str]:
    if task := (_HARDWARE if cause.suspects else _OF_SEVERAL).get(cause.kind):
        steps = (f"Ask an operator to {task}" if for_owner else capitalised(task), _MOVE)
    elif cause.suspects and cause.kind != "unknown":
        steps = (addressed("find why {rank} spends longer than the others{place}.", for_owner), _ON_THE_HOST)
    else:
        steps = (addressed("check whether the job has begun other work.", for_owner), _UNKNOWN)
    return filled(steps, cause)

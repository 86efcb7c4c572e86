"""When to judge a large job: after its inputs have changed and come to rest, and at its next threshold."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import bindparam, func, select

from wavewatch.app.core.context import Context
from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.app.jobs.membership import family_of
from wavewatch.app.jobs.ranks import JobRecord
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.judging.triggers import JUDGE_JOB
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.app.nodes.tables import events
from wavewatch.app.rules.rule_set import RuleSet
from wavewatch.app.work.tables import work

LOOK_AGAIN_S = 3
LONGEST_GAP_S = 40  # keeps the incident's duration current, and covers what the inputs leave out
_AT_REST_S, _ONE_ROUND_S = 1, 12  # its nodes send their pulses and probes within one interval
_EVENTS_MATTER_S = 600
# Each probe and each capture asks for the task again, which its row counts.
_ASKED = select(work.c.requests).where(work.c.task == JUDGE_JOB, work.c.key == bindparam("family"))
_NEWEST_EVENT = select(func.max(events.c.at)).where(
    events.c.node_id.in_(select(ranks.c.node_id).where(ranks.c.job_id == bindparam("job"))),
    events.c.at > bindparam("after"),
    events.c.severity != "info",
)


def inputs_of(
    context: Context,
    job: JobRecord,
    rules: RuleSet,
    known: IncidentRecord | None,
    pulses: Mapping[int, StoredPulse],
) -> object:
    """It compares equal while nothing but time moves. No pulse is decoded for it."""
    now = context.now()
    with context.database.read() as db:
        asked = db.scalar(_ASKED, {"family": job.family})
        event_at = db.scalar(_NEWEST_EVENT, {"job": job.id, "after": now - _EVENTS_MATTER_S})
    of_nodes = hash(frozenset((key, _state(job, each, now)) for key, each in pulses.items()))
    return asked, event_at, of_nodes, rules, known and known.resolved_at


def _state(job: JobRecord, pulse: StoredPulse, now: float) -> object:
    its = (each for each in pulse.shares if family_of(pulse.origin, each.job) == job.family)
    counts = tuple((each.gpus, each.working, each.stalled, each.idle) for each in its)
    return counts, pulse.is_stale(now), pulse.needs_check and pulse.states


@dataclass
class _Watched:
    inputs: object  # at the last look
    due_at: float
    changed_at: float | None  # None: as it was judged


class Pacing:
    """A process that does not know a job yet judges it, so losing this loses nothing."""

    def __init__(self, context: Context) -> None:
        self._clock, self._jobs = context.now, dict[int, _Watched]()

    def wait_s(self, job_id: int, inputs: object) -> float:
        """Until the next look. 0: judge it now."""
        now, watched = self._clock(), self._jobs.get(job_id)
        if watched is None:
            # Another process can have seen a job's end.
            self._jobs = {key: each for key, each in self._jobs.copy().items() if each.due_at > now - 3600}
            watched = self._jobs[job_id] = _Watched(inputs, now + _ONE_ROUND_S, now)
        elif inputs != watched.inputs:
            watched.inputs, watched.changed_at = inputs, now
            watched.due_at = min(watched.due_at, now + _ONE_ROUND_S)
        at_rest = watched.due_at if watched.changed_at is None else watched.changed_at + _AT_REST_S
        wait_s = min(watched.due_at, at_rest) - now
        clock_was_set_back = wait_s > LONGEST_GAP_S + 1
        return 0 if wait_s <= 0 or clock_was_set_back else min(wait_s, LOOK_AGAIN_S)

    def note_judged(self, job_id: int, inputs: object, for_s: float) -> None:
        self._jobs[job_id] = _Watched(inputs, self._clock() + min(for_s, LONGEST_GAP_S), None)

    def forget(self, job_id: int) -> None:
        self._jobs.pop(job_id, None)

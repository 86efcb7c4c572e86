"""Joins a job's failure with its nodes' kernel logs, by pid, host and time.

Times are compared as they are written, with no zone. If either has no date, the event must be critical.
"""

from collections.abc import Sequence
from dataclasses import replace

from wavewatch.diagnosis.conclusions import Conclusion
from wavewatch.diagnosis.driver_events import cause_of_event, event_sentence
from wavewatch.diagnosis.postmortem.entries import Logs, Role
from wavewatch.diagnosis.postmortem.leads import NOBODY
from wavewatch.diagnosis.postmortem.roster import may_be_one_host
from wavewatch.model.causes import Cause, CauseSuspect
from wavewatch.model.common import SEVERITIES
from wavewatch.model.saved import LoggedEvent, SavedFile
from wavewatch.model.verdicts import Claim

_UNEXPLAINED = ("unknown", "rank-absent", "rank-exited")
# By the kind of an event's cause: the kinds of a job's failure that it can be behind.
_EXPLAINS = {
    "gpu-hardware": (*_UNEXPLAINED, "gpu-hardware", "kernel-fault", "driver", "node-down"),
    "driver": (*_UNEXPLAINED, "gpu-hardware", "driver"),
    "kernel-fault": _UNEXPLAINED,
    "host-memory": (*_UNEXPLAINED, "data-loader"),
    "exception": _UNEXPLAINED,
    "storage": (*_UNEXPLAINED, "data-loader", "checkpoint"),
    "network": ("unknown", "network"),
}
_BEFORE_S, _AFTER_S = 2 * 3600, 600  # a collective can take an hour to time out
_MOST_CLAIMS = 10


def event_claims(files: Sequence[SavedFile], first: Role = "evidence") -> tuple[Claim, ...]:
    events = _events(files)[:_MOST_CLAIMS]
    return tuple(
        _claim(first if n == 0 and e.event.severity != "info" else "evidence", name, e)
        for n, (name, e) in enumerate(events)
    )


def with_events(found: Conclusion, files: Sequence[SavedFile], logs: Logs) -> Conclusion:
    claims = event_claims(files)
    failure = _Failure(found.cause, logs) if found.cause and claims else None
    for name, logged in _events(files):
        if failure and logged.event.severity != "info" and (deeper := failure.explained_by(logged)):
            first = _claim("first", name, logged)
            followed = (replace(each, role="echo") if each.role == "first" else each for each in found.claims)
            others = (each for each in claims if (each.file, each.line) != (name, logged.line))
            summary = f"{first.text} {found.summary.removesuffix(NOBODY)}"
            return Conclusion(
                verdict="faulted", summary=summary, cause=deeper, claims=(first, *followed, *others)
            )
    return replace(found, claims=(*found.claims, *claims))


class _Failure:
    def __init__(self, cause: Cause, logs: Logs) -> None:
        self._cause, roster = cause, logs.roster
        self._clock = min(
            (each.entry.clock for each in logs.all if each.entry.clock is not None), default=None
        )
        members = {index: roster.suspect(index) for index in range(len(roster.members))}
        meant = {
            index: each for index, each in members.items() if each in cause.suspects or not cause.suspects
        }
        self._by_pid = {pid: each for index, each in meant.items() for pid in roster.pids([index])}
        nodes = {each.node for each in meant.values()} - {None}
        self._nodes = nodes or {each.node for each in members.values()} - {None} or {None}

    def explained_by(self, logged: LoggedEvent) -> Cause | None:
        cause, event = self._cause, logged.event
        deeper = cause_of_event(
            event, CauseSuspect(pid=event.pid, node=logged.node, pci_address=event.pci_address)
        )
        if cause.kind not in _EXPLAINS.get(deeper.kind, ()):
            return None
        if not any(may_be_one_host(each, logged.node) for each in self._nodes):
            return None
        owner = self._by_pid.get(event.pid or -1)
        if owner and may_be_one_host(owner.node, logged.node):
            suspects: tuple[CauseSuspect, ...] = (
                replace(owner, node=owner.node or logged.node, pci_address=event.pci_address),
            )
        elif self._fits(logged, deeper):
            suspects = (
                cause.suspects[:1] if deeper.domain == "job" and len(cause.suspects) == 1 else deeper.suspects
            )
        else:
            return None
        return replace(deeper, suspects=suspects, function=cause.function, file=cause.file, line=cause.line)

    def _fits(self, logged: LoggedEvent, deeper: Cause) -> bool:
        """For an event that names none of the job's pids."""
        cause, clock = self._cause, self._clock
        near = (
            None if clock is None or logged.clock is None else -_BEFORE_S <= logged.clock - clock <= _AFTER_S
        )
        if deeper.domain != "job":
            return near if near is not None else logged.event.severity == "critical"
        # It is some process's own fault, which may be of another job.
        pid_unknown = (
            cause.kind == "rank-exited" and not (cause.suspects and self._by_pid) and near is not False
        )
        return deeper.kind == "host-memory" and (pid_unknown or (cause.kind == "data-loader" and bool(near)))


def _events(files: Sequence[SavedFile]) -> list[tuple[str, LoggedEvent]]:
    events = ((file.name, each) for file in files for each in file.events)
    return sorted(events, key=lambda each: SEVERITIES.index(each[1].event.severity))


def _claim(role: Role, file: str, logged: LoggedEvent) -> Claim:
    quote = next(iter(logged.event.lines), None)
    return Claim(role=role, text=event_sentence(logged.event), file=file, line=logged.line, quote=quote)

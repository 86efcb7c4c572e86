"""A finding together with its subject and its rules, as the reconciler takes it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
import zstandard

from wavewatch.app.core.schema import storable
from wavewatch.app.incidents.records import Alerting, IncidentRecord
from wavewatch.app.incidents.schemas import SuspectRank
from wavewatch.app.rules.rule_set import MatchTarget, RuleSet
from wavewatch.diagnosis.detection import Finding
from wavewatch.diagnosis.views import Previous
from wavewatch.model.actions import OnHang
from wavewatch.model.common import Origin
from wavewatch.model.jobs import Rank

_MOST_TRAITS = 12


def pack(value: object) -> bytes:
    return zstandard.compress(msgspec.json.encode(value), 1)


class JobFacts(NamedTuple):
    job_id: int
    job_name: str
    user: str | None
    account: str | None
    namespace: str | None
    workload: str | None


class Report(NamedTuple):
    subject: str
    scope: str
    origin: Origin
    finding: Finding
    rules: RuleSet
    target: MatchTarget
    job: JobFacts | None = None
    node: str | None = None
    gpu: str | None = None
    suspect: SuspectRank | None = None
    ranks: bytes = pack(())  # before the lock is taken, since a job can have thousands
    gpu_model: str | None = None
    affected: tuple[int, ...] = ()  # the ids of jobs, in order
    on_hang: OnHang | None = None

    def columns(self, now: float, lasted_s: float, suffix: str) -> dict[str, object]:
        finding, nodes = self.finding, self.target.nodes
        effects, _, rule_names = self.rules.effective(self.target)
        ruled = [f"the rule \u201c{name}\u201d applies" for name in rule_names]
        if effects.page_after_s and finding.alert_after_s == 0:
            ruled.append("a fault of the node alerts at once, whatever a rule's page_after_s says")
        alerting = Alerting(
            due=finding.alert_after_s is not None and lasted_s >= finding.alert_after_s,
            immediate=finding.alert_after_s == 0,
            muted=self._muted()
            or ("a rule gives it the severity info" if effects.severity == "info" else None),
            held=finding.held,
            severity=effects.severity or "critical",
            escalate_after_s=effects.escalate_after_s,
            explains=finding.explains,
            follows=finding.follows,
            group=finding.group,
            group_size=finding.group_size,
            traits=tuple(self._traits())[:_MOST_TRAITS],
            suffix=suffix,
            affected=self.affected,
            certain=finding.certain,
            on_hang=self.on_hang,
            restart_after_s=effects.restart_after_s,
        )
        values: dict[str, object] = {
            "kind": finding.kind,
            "origin": self.origin,
            "check_name": finding.check,
            "verdict": finding.verdict,
            "severity": "info" if effects.severity == "info" else "warning",
            "summary": storable(finding.summary + suffix),
            "evidence": msgspec.json.encode([*finding.evidence, *ruled]),
            "cause": msgspec.json.encode(finding.cause),
            "node": self.node,
            "gpu": self.gpu,
            "gpu_count": finding.gpu_count,
            "capture_id": int(finding.capture) if finding.capture else None,
            "charged_node": self.node or (next(iter(nodes)) if len(nodes) == 1 else None),
            "by_design": not finding.loses_time,
            "lost_share": finding.lost_share,
            "lasted_s": lasted_s,
            "alerting": alerting,
        }
        if self.job:  # a node's incident goes on naming a job that has ended
            values |= self.job._asdict() | {"suspect": msgspec.json.encode(self.suspect)}
        return values | ({"progress_at": now} if finding.progress else {})

    def _muted(self) -> str | None:
        silence = self.rules.silence(self.target, self.node)
        if silence and silence.kind == "maintenance":
            return f"the node is in maintenance ({silence.comment})"
        return f"silence {silence.id} covers it ({silence.comment})" if silence else None

    def _traits(self) -> Iterable[str]:
        if self.job and self.job.user:
            yield f"the user {self.job.user}"
        if self.finding.kind == "job" and len(self.target.nodes) == 1:
            yield f"the node {next(iter(self.target.nodes))}"
        if self.gpu_model:
            yield f"the model {self.gpu_model}"
        yield from (f"the label {name}={value}" for name, value in _common(self.target.nodes.values()))


def _common(labels: Iterable[Mapping[str, str]]) -> list[tuple[str, str]]:
    first, *rest = list(labels) or [{}]
    return sorted(pair for pair in first.items() if all(pair in each.items() for each in rest))


def previous_of(known: IncidentRecord, now: float, ranks: tuple[Rank, ...] = ()) -> Previous:
    return Previous(
        check=known.check_name or "",
        verdict=known.verdict,
        device=known.device,
        lasted_s=known.lasted_s or 0,
        held=known.alerting.held,
        ranks=ranks,
        age_s=max(now - known.updated_at, 0),
        progress_ago_s=known.progress_at and now - known.progress_at,
        recovering_s=known.recovering_since and now - known.recovering_since,
    )

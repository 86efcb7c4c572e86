"""Many jobs or nodes that have the same trouble at once share one incident, of the kind fleet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from wavewatch.app.incidents.records import Alerting, IncidentRecord
from wavewatch.app.judging.folding import TOGETHER_S, Change, OpenIncidents, is_active, set_all, set_values
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.diagnosis.wording import count, duration, listing
from wavewatch.model.causes import cause_of
from wavewatch.model.common import Origin

SCOPE = "fleet"
_LONGEST_SPREAD_S = 900  # or a large fleet's ordinary troubles would join one group for ever
_GROWTH = 5  # a group that has grown by this factor alerts again
_EMPTY = "Each of its incidents has resolved, or is silenced."


class _CauseKind(msgspec.Struct):
    kind: str


_CAUSE = msgspec.json.Decoder(_CauseKind)
_Key = tuple[Origin, str | None]


def gather(open_: OpenIncidents) -> Iterator[Change]:
    spans: dict[_Key, list[tuple[int, list[float]]]] = defaultdict(list)
    loose: dict[_Key, list[IncidentRecord]] = defaultdict(list)
    for each in sorted(open_.children[None], key=lambda each: -open_.onset_ago_s(each)):
        key = each.origin, each.alerting.group
        if each.kind == "fleet":
            if ages := [open_.onset_ago_s(member) for member in open_.children.get(each.id, ())]:
                spans[key].append((each.id, [max(ages), min(ages)]))
        elif each.alerting.group and is_active(each) and not each.alerting.held:
            loose[key].append(each)
    for key, candidates in loose.items():
        left, joining = [], {}
        for each in candidates:
            age_s = open_.onset_ago_s(each)
            group = next((group for group in spans[key] if _joins(group[1][0], group[1][1], age_s)), None)
            if group:
                group[1][1] = min(group[1][1], age_s)
                joining[each.id] = {"folded_into": group[0]}
            else:
                left.append(each)
        yield from set_all(joining)
        for members in _runs(open_, left):
            # Jobs often pause together and go on, so they are grouped only once one would alert.
            if any(each.paged_at is None and (each.kind != "job" or each.alerting.due) for each in members):
                yield partial(_open_group, members, _columns(open_, members))


def describe(open_: OpenIncidents) -> Iterator[Change]:
    for group in (each for each in open_.children[None] if each.is_group):
        members = open_.children.get(group.id)
        if not members:
            yield partial(Reconciler.resolve, known=group, resolution="recovered", note=_EMPTY)
            continue
        values = _columns(open_, members, group.alerting.suffix)
        del values["since"]
        if group.paged_at is not None:
            del values["severity"]
            if group.alerted_level == group.level and len(members) >= _GROWTH * group.level:
                yield partial(Reconciler.worsen, known=group, summary=str(values["summary"]))
            elif group.alerted_level >= group.level:
                del values["level"]
        if changed := {name: value for name, value in values.items() if getattr(group, name) != value}:
            yield partial(set_values, group.id, updated_at=open_.clock(), **changed)


def _joins(oldest_s: float, newest_s: float, age_s: float) -> bool:
    return max(newest_s - TOGETHER_S, oldest_s - _LONGEST_SPREAD_S) <= age_s <= oldest_s + TOGETHER_S


def _runs(open_: OpenIncidents, candidates: list[IncidentRecord]) -> Iterator[list[IncidentRecord]]:
    """Oldest first. A group needs enough that begin together, and then takes in those that follow closely."""
    ages, first = [open_.onset_ago_s(each) for each in candidates], 0
    while first < len(ages) and (end := first + candidates[first].alerting.group_size) <= len(ages):
        if ages[first] - ages[end - 1] > TOGETHER_S:
            first += 1
            continue
        while end < len(ages) and _joins(ages[first], ages[end - 1], ages[end]):
            end += 1
        yield candidates[first:end]
        first = end


def _columns(open_: OpenIncidents, members: Sequence[IncidentRecord], suffix: str = "") -> dict[str, object]:
    first, states = members[0], [each.alerting for each in members]
    of_jobs, ages = first.kind == "job", [open_.onset_ago_s(each) for each in members]
    names = sorted((each.job_name if of_jobs else each.node) or "" for each in members)
    names = names if of_jobs else sorted(set(names))
    what = (first.alerting.group or "").replace("{duration}", duration(max(ages)))
    summary = f"{count(len(names), 'job' if of_jobs else 'node')} {'have' if names[1:] else 'has'} {what}"
    summary += f": {listing(names)}."
    common = set(first.alerting.traits).intersection(*(each.traits for each in states))
    if shared := [trait for trait in first.alerting.traits if trait in common and names[1:]]:
        summary += f" They share {listing(shared, 4)}."
    causes = [_CAUSE.decode(cause).kind for cause in {each.cause for each in members} if cause]
    escalations = [each.escalate_after_s for each in states if each.escalate_after_s]
    return {
        "kind": "fleet",
        "origin": first.origin,
        "check_name": first.check_name,
        "verdict": Counter(each.verdict for each in members).most_common(1)[0][0],
        "severity": "warning",
        "summary": summary + suffix,
        "evidence": msgspec.json.encode(
            [f"they began within {duration(max(ages) - min(ages))} of each other"]
        ),
        "cause": msgspec.json.encode(
            cause_of(causes[0] if len(set(causes)) == 1 else "unknown", "investigate")
        ),
        "gpu_count": sum(each.gpu_count for each in members),
        "since": min(each.since for each in members),
        "level": len(members),
        "alerting": Alerting(
            severity="critical" if any(each.severity == "critical" for each in states) else "warning",
            escalate_after_s=min(escalations, default=None),
            group=first.alerting.group,
            suffix=suffix,
        ),
    }


def _open_group(members: Sequence[IncidentRecord], values: dict[str, object], reconciler: Reconciler) -> None:
    group_id = reconciler.open(None, SCOPE, values)
    reconciler.change_all({each.id: {"folded_into": group_id} for each in members})

"""Which open incident is the cause of which, so that one cause is one alert."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from wavewatch.app.core.clock import Clock
from wavewatch.app.incidents.records import IncidentRecord
from wavewatch.app.judging.reconciler import Reconciler
from wavewatch.diagnosis.detection import Level

Change = Callable[[Reconciler], None]
TOGETHER_S = 120
_CAUSE_BEFORE_S = 300


class OpenIncidents:
    def __init__(self, incidents: Sequence[IncidentRecord], clock: Clock) -> None:
        self.by_id, self.clock, self._now = {each.id: each for each in incidents}, clock, clock()
        self.children: dict[int | None, list[IncidentRecord]] = defaultdict(list)
        for each in incidents:
            self.children[each.folded_into].append(each)

    def onset_ago_s(self, incident: IncidentRecord) -> float:
        return self._now - (incident.worsened_at or incident.since)

    def descendants(self, incident: IncidentRecord) -> Iterator[IncidentRecord]:
        for child in self.children.get(incident.id, ()):
            yield child
            yield from self.descendants(child)


def set_values(incident_id: int, reconciler: Reconciler, /, **values: object) -> None:
    reconciler.change(incident_id, **values)


def set_all(values: Mapping[int, Mapping[str, object]]) -> Iterator[Change]:
    """In one statement, since a group can have thousands of members."""
    if values:
        yield partial(Reconciler.change_all, values=values)


def is_active(incident: IncidentRecord) -> bool:
    """A muted incident can stand for no other, since nobody would hear of either."""
    return incident.calm_since is None and not incident.alerting.muted


def unfold(open_: OpenIncidents) -> Iterator[Change]:
    """An incident stays folded while its cause is open, though the evidence that joined them may go."""
    loose = {}
    for each in open_.by_id.values():
        parent = open_.by_id.get(each.folded_into or 0)
        if each.folded_into is None:
            continue
        lasts = parent and (is_active(parent) or (each.alerting.muted and parent.calm_since is None))
        if not lasts or (parent and parent.kind == "fleet" and not is_active(each)):
            # It may have ended with its cause, so it alerts only after its next finding.
            due = each.alerting.due and each.alerting.ending is not None
            loose[each.id] = {"folded_into": None, "alerting": replace(each.alerting, due=due)}
    yield from set_all(loose)


def fold(open_: OpenIncidents) -> Iterator[Change]:
    def precedence(each: IncidentRecord) -> tuple[bool, bool, float, int]:
        return each.paged_at is None, not each.alerting.due, -open_.onset_ago_s(each), each.id

    ordered = sorted((each for each in open_.by_id.values() if each.calm_since is None), key=precedence)
    parents = {each.id: each.folded_into for each in open_.by_id.values()}
    causes: dict[str, list[IncidentRecord]] = defaultdict(list)
    for each in ordered:
        for key in each.alerting.explains:
            causes[key].append(each)

    def can_explain(cause: IncidentRecord, each: IncidentRecord) -> bool:
        ancestor: int | None = cause.id
        while ancestor not in (None, each.id):
            ancestor = parents.get(ancestor or 0)
        earlier_s = open_.onset_ago_s(cause) - open_.onset_ago_s(each)
        if ancestor == each.id or not (is_active(cause) or each.alerting.muted):
            return False
        if cause.kind == each.kind:  # GPUs of one node that fail together
            return precedence(cause) < precedence(each) and abs(earlier_s) <= TOGETHER_S
        return each.level == Level.WARNING or earlier_s < _CAUSE_BEFORE_S

    for each in (each for each in ordered if each.folded_into is None):
        candidates = (cause for key in each.alerting.follows for cause in causes.get(key, ()))
        if cause := next((cause for cause in candidates if can_explain(cause, each)), None):
            parents[each.id] = cause.id
            yield partial(set_values, each.id, folded_into=cause.id)
